"""What a dialect gets beside the object that it converts."""

from msgspec import Struct, field

from ..engine.config import Config
from .cache import TemplateCache


class Context(Struct, frozen=True):
    config: Config
    cache: TemplateCache = field(default_factory=TemplateCache)
