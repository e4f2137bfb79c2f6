"""A context variable for `with` blocks, which may be left out of order or from another task or thread."""

from contextvars import ContextVar, Token
from typing import Generic, TypeVar

T = TypeVar("T")


class Block(Generic[T]):
    """One entry into a block. A task that starts inside it keeps its value, also after it is left."""

    __slots__ = ("is_stale", "outer", "saved", "token", "value")

    def __init__(self, value: T, outer: "Block[T] | None") -> None:
        self.value = value
        self.outer = self if outer is None else outer
        #: It was left where it could not be taken off, so every context that still has it skips it.
        self.is_stale = False
        self.token: Token[Block[T]] | None = None
        #: Anything that the block's owner needs on leaving.
        self.saved: object = None


class BlockVar(Generic[T]):
    def __init__(self, name: str, default: T) -> None:
        self._outermost = Block(default, None)
        self.variable = ContextVar(name, default=self._outermost)

    def innermost(self) -> Block[T]:
        block = self.variable.get()
        while block.is_stale:
            block = block.outer
        return block

    def enter(self, value: T) -> Block[T]:
        block = Block(value, self.innermost())
        block.token = self.variable.set(block)
        return block

    def open_blocks(self) -> list[Block[T]]:
        """Those of this context, from the inside out."""
        blocks, block = [], self.variable.get()
        while block is not self._outermost:
            blocks.append(block)
            block = block.outer
        return blocks

    def leave(self, block: Block[T], with_inner: bool) -> bool:
        """Take the block off, else have it skipped from now on and return False.

        Blocks that are still open inside it stay, unless `with_inner`.
        """
        token, block.token = block.token, None
        if token is not None and (self.innermost() is block or (with_inner and block in self.open_blocks())):
            try:
                self.variable.reset(token)
                return True
            except ValueError:
                pass  # Another context entered it.
        block.is_stale = True
        while block.outer.is_stale:
            block.outer = block.outer.outer
        return False
