from datedrift_core.store.cache import cached

__all__ = ["cached"]
