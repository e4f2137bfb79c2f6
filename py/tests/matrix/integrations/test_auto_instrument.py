"""These patch libraries for a whole process, so each has its own."""

import programs
from provider_replies import CHAT_STREAM, CLAUDE, MESSAGE_STREAM, completion, message


def test_libraries_are_patched_whenever_they_are_imported(provider, spans):
    provider.answer(completion(), completion(), message())
    code = """
        import openai
        options = {"base_url": sys.argv[1], "api_key": "key"}
        hello = {"model": "m", "max_tokens": 9, "messages": []}
        before = openai.OpenAI(**options).chat.completions
        braintrust.init_logger("models")
        results = braintrust.auto_instrument(pydantic_ai=False)
        assert results == braintrust.auto_instrument(pydantic_ai=False)
        assert {"anthropic", "litellm", "google.genai", "langchain_core"}.isdisjoint(sys.modules)
        print(*[name for name, is_traced in results.items() if is_traced])

        before.create(**hello)
        from langchain_openai import ChatOpenAI
        model = ChatOpenAI(**options)
        braintrust.wrap_openai(model.root_client)
        model.invoke("Hi")
        import anthropic
        anthropic.Anthropic(**options).messages.create(**hello)
    """
    assert programs.run(code, provider.url).stdout.split() == [
        "openai",
        "anthropic",
        "litellm",
        "google_genai",
        "langchain",
    ]
    found = sorted((span["span_attributes"]["name"], span["metrics"].get("tokens", 0)) for span in spans())
    assert found == [
        ("Chat Completion", 0),
        ("Chat Completion", 7),
        ("ChatOpenAI", 7),
        ("anthropic.messages.create", 7),
    ]


def test_wrapping_imports_nothing_and_an_open_stream_ends_at_exit(provider, spans):
    provider.answer(CHAT_STREAM)
    code = """
        import openai
        client = openai.OpenAI(base_url=sys.argv[1], api_key="key")
        before = set(sys.modules)
        braintrust.wrap_openai(client)
        assert [name for name in set(sys.modules) - before if name.startswith("openai")] == []
        braintrust.init_logger("models")
        stream = client.chat.completions.create(model="m", messages=[], stream=True)
        next(stream)

        braintrust.wrap_openai(openai)
        openai.base_url, openai.api_key = sys.argv[1], "key"
        list(openai.chat.completions.create(model="m", messages=[], stream=True))
    """
    programs.run(code, provider.url)
    assert [span["output"][0]["message"]["content"] for span in spans() if "end" in span["metrics"]] == ["Hel", "Hello"]


def test_a_client_that_was_wrapped_before_gets_one_span_for_a_call(provider, spans):
    provider.answer(MESSAGE_STREAM)
    code = f"""
        import anthropic
        braintrust.init_logger("models")
        messages = braintrust.wrap_anthropic(anthropic.Anthropic(base_url=sys.argv[1], api_key="key")).messages
        messages.create
        braintrust.auto_instrument()
        list(messages.create(**{CLAUDE}, stream=True))
        with messages.stream(**{CLAUDE}, span_info={{"name": "mine"}}) as stream:
            stream.until_done()
    """
    programs.run(code, provider.url)
    named = [(span["span_attributes"]["name"], span["metrics"]["tokens"]) for span in spans()]
    assert named == [("anthropic.messages.stream", 7), ("mine", 7)]
