"""The official SDK's import path for the parts of a prompt."""

from .prompts.prompt import (
    PromptChatBlock as PromptChatBlock,
    PromptCompletionBlock as PromptCompletionBlock,
    PromptData as PromptData,
    PromptMessage as PromptMessage,
)
