"""Finds the dialect that reads an object."""

import unicodedata
from collections.abc import Sequence

from ..engine.config import Config, WorkloadKind
from ..engine.errors import InputError
from ..engine.model.rows import Key, Notice, Problem, Row, source_key
from .admission import kinds as admission
from .config_maps import config_map_kind
from .context import Context
from .devices import kinds as devices
from .document import Document
from .files import lenient
from .foreign import kinds as foreign
from .kind import Kind
from .kubernetes import job
from .kubernetes import kinds as kubernetes
from .kubernetes.metadata import located, readable_metadata
from .kueue import kinds as kueue
from .kueue import settings as kueue_settings
from .volcano import kinds as volcano
from .volcano import settings as volcano_settings
from .workloads import appwrapper, declared, unread
from .workloads import kinds as workloads

SETTINGS_FILES = (volcano_settings.FILE, kueue_settings.FILE)
#: Those that are read without regard to any other.
_KINDS: tuple[Kind, ...] = (
    *kubernetes.KINDS,
    *admission.KINDS,
    *workloads.KINDS,
    *kueue.KINDS,
    *volcano.KINDS,
    *foreign.KINDS,
    config_map_kind(SETTINGS_FILES),
    *devices.KINDS,
)


class Registry:
    """Owns the kinds that are read: the built-in ones, and those that a config declares."""

    def __init__(self, declarations: Sequence[WorkloadKind] = ()) -> None:
        own = [declared.checked(each) for each in declarations]
        # A kind comes before any that it is built on.
        recognizers = (*volcano.RECOGNIZERS, *workloads.RECOGNIZERS, job.member, appwrapper.member)
        pods = kubernetes.pod_kind((declared.recognizer(own), *recognizers) if own else recognizers)
        self.kinds = (pods, *_KINDS, appwrapper.kind(self.rows_of), *(each.kind for each in own))
        self._by_group: dict[tuple[str, str], Kind] = {}
        for kind in self.kinds:
            if self._by_group.setdefault((kind.group, kind.kind), kind) is not kind:
                raise InputError(f"config: workload_kinds: {kind.name} is built in, or is declared twice")
        self._by_version = {
            (f"{kind.group}/{version}" if kind.group else version, kind.kind): kind
            for kind in self.kinds
            for version in kind.versions
        }
        self.decoders = {names: kind.decoder for names, kind in self._by_version.items() if kind.decoder}

    def kind_of(self, document: Document) -> Kind | None:
        return self._by_group.get((document.api_version.rpartition("/")[0], document.kind))

    def key_of(self, document: Document) -> Key | None:
        """The key under which the object's rows are applied. Null for an unrelated kind without a name."""
        kind = self.kind_of(document)
        if kind is None:
            return unread.key_of(document)
        metadata = document.decoded.metadata if document.decoded else readable_metadata(document)
        return Key(kind.name, (metadata.namespace or "default") if kind.namespaced else "", metadata.name)

    def rows_of(self, document: Document, context: Context) -> Sequence[Row]:
        """The object's rows. A bad object gives rows with a Problem, unless planning cannot go on without it."""
        kind = self._by_version.get((document.api_version, document.kind))
        if kind is not None:
            return _convert(kind, document, context)
        kind = self.kind_of(document)
        if kind is None:
            self._refuse_misspelling(document)
            return unread.notices(document)
        rows = _convert(kind, document, context)
        if not rows:
            return rows
        known = ", ".join(kind.versions)
        message = f"apiVersion: {document.api_version} is none of {known}, so any fields that it adds are not read"
        return with_notice(rows, message)

    def _refuse_misspelling(self, document: Document) -> None:
        """Unrelated kinds are skipped, but `kind: job`, or a Job in `v1`, was meant to be planned."""
        group, kind = (
            unicodedata.normalize("NFKC", text).strip(" .").lower()
            for text in (document.api_version.rpartition("/")[0], document.kind)
        )
        for known in self.kinds:
            if known.kind.lower() == kind and group in (known.group, ""):
                meant = f"{known.group}/{known.versions[0]}".lstrip("/")
                raise InputError(
                    f"{document.origin}: {lenient.describe(document)}: kind: {document.api_version!r} has no"
                    f" {document.kind!r}; did you mean {known.kind} of {meant}?"
                )


BUILT_IN = Registry()
KINDS = BUILT_IN.kinds


def registry_of(config: Config) -> Registry:
    return Registry(config.workload_kinds) if config.workload_kinds else BUILT_IN


def with_notice(rows: Sequence[Row], message: str) -> list[Row]:
    """One object's rows, with one more warning. An object has at most one Notice."""
    messages = [*(row.message for row in rows if isinstance(row, Notice)), message]
    notice = Notice(**source_key(rows[0])._asdict(), message="; ".join(messages))
    return [*(row for row in rows if not isinstance(row, Notice)), notice]


def _convert(kind: Kind, document: Document, context: Context) -> Sequence[Row]:
    try:
        return appwrapper.under_stand_ins(kind.convert(document, context))
    except InputError as error:
        message = located(document, "; ".join(error.problems), kind.namespaced)
    if kind.salvage is None:
        raise InputError(message)
    return kind.salvage(document, context, Problem("Invalid", message))
