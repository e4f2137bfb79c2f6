"""Finds and checks the API key."""

from braintrust._runtime import env

NO_KEY = (
    "No Braintrust API key was found. Pass api_key=, set BRAINTRUST_API_KEY, or put that variable in a "
    ".env.braintrust file. To work without an account, run `braintrust local`."
)


def find_api_key(api_key: str | None) -> str | None:
    """The given key, else the environment's, trimmed. Errors never quote it."""
    if api_key is None:
        (api_key,) = env.texts_or_file("API_KEY")
        if api_key is None:
            return None
    if not isinstance(api_key, str) or not api_key.strip():
        raise ValueError("api_key must be a string that is not empty, or None to use BRAINTRUST_API_KEY")
    api_key = api_key.strip()
    if not (api_key.isascii() and api_key.isprintable()) or " " in api_key:
        raise ValueError("The API key holds a line break, a space or a character that is not ASCII. Copy it again.")
    return api_key


def required_api_key(api_key: str | None) -> str:
    found = find_api_key(api_key)
    if found is None:
        raise ValueError(NO_KEY)
    return found
