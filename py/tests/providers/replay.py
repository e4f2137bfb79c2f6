"""Makes every recorded call through `braintrust`, whichever SDK that is. Each call is in a span named after it."""

import contextlib
import json
import sys
from pathlib import Path

import anthropic
import litellm
import openai
from google import genai
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI

import braintrust
from braintrust.integrations.langchain import BraintrustCallbackHandler
from braintrust.wrappers.google_genai import setup_genai
from recorded_provider import Provider, replay

braintrust.init_logger("models")
braintrust.wrap_litellm(litellm)
setup_genai(project_name="models")
provider = Provider().__enter__()
options = {"base_url": provider.url, "api_key": "key", "max_retries": 0}
clients = {
    **dict.fromkeys(("openai", "openrouter"), braintrust.wrap_openai(openai.OpenAI(**options))),
    "anthropic": braintrust.wrap_anthropic(anthropic.Anthropic(**options)),
}
plain_clients = {"anthropic": anthropic.Anthropic(**options)}
gemini = genai.Client(api_key="key", http_options={"base_url": provider.url})


def with_gemini(exchange):
    model, _, method = exchange["path"].rpartition("/")[2].partition(":")
    generate = gemini.models.generate_content_stream if "stream" in method else gemini.models.generate_content
    return generate(model=model, contents=exchange["request"]["contents"], config={"max_output_tokens": 100})


def with_langchain(exchange):
    chain = ChatPromptTemplate([("user", "{question}")]) | ChatOpenAI(model=exchange["request"]["model"], **options)
    run = chain.stream if exchange["request"].get("stream") else chain.invoke
    return run({"question": "Why?"}, {"callbacks": [BraintrustCallbackHandler()]})


def ways(name, exchange):
    yield (
        name,
        with_gemini if name == "google" else lambda exchange: replay(clients[name], exchange, plain_clients.get(name)),
    )
    if exchange["cassette"] in ("test_litellm_tool_calls", "test_litellm_async_streaming_with_break"):
        yield "litellm", lambda exchange: litellm.completion(**exchange["request"], **options)
        yield "langchain", with_langchain


for file in sorted(Path(sys.argv[1]).glob("*.jsonl")):
    for index, exchange in enumerate(map(json.loads, file.read_text(encoding="utf-8").splitlines())):
        for library, call in ways(file.stem, exchange):
            provider.answer(exchange)
            expected = () if exchange["status"] == 200 else (Exception,)
            with braintrust.start_span(f"{library} {file.stem}-{index}"), contextlib.suppress(*expected):
                result = call(exchange)
                if "event-stream" in exchange["content_type"]:
                    list(result)
braintrust.flush()
