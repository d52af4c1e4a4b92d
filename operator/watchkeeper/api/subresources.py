"""The client's methods for subresources."""

from watchkeeper.api.targets import Caller


class AsyncSubresources(Caller):
    pass


class Subresources:
    _client: AsyncSubresources
