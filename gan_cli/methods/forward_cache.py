"""Reuse of the generator's forward pass across the phases of one step."""


class ForwardCache[T]:
    """Passes generated samples, with their autograd graph, from one phase to the next.

    A discriminator update changes neither the generator nor the backbone, so the generator update
    can backpropagate through the forward pass that the discriminator phase computed. That phase
    calls `clear` before its forward pass, so that two graphs are never in memory at once.
    """

    def __init__(self) -> None:
        self._value: T | None = None

    def store(self, value: T) -> None:
        """Cache `value` for the next call of `pop`."""
        self._value = value

    def pop(self) -> T | None:
        """Remove and return the cached value, or None if the cache is empty.

        A value is returned only once, because the backward pass frees its graph.
        """
        value = self._value
        self._value = None
        return value

    def clear(self) -> None:
        """Release the cached value and its autograd graph."""
        self._value = None
