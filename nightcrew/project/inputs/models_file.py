"""Reads the operator's file that `--models` names, and again whenever it changes."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from common.base.errors import NightcrewError
from common.bus import access
from common.domain.mission.mission import ModelSpec
from common.models import key_variable, read_key
from common.runtime.jobs.policy import OperatorSettings
from nightcrew.project.inputs import (
    host_rules,
    mission_file,
    mission_rules,
    schema,
    text_file,
    toml_text,
)
from nightcrew.project.inputs.flaw import Flaw, quoted

log = logging.getLogger("nightcrew.inputs.models_file")

_DIALECT = replace(
    mission_file.DIALECT, examples={**mission_file.DIALECT.examples, "name": 'name = "MODEL"'}
)


def load(path: Path) -> OperatorSettings:
    return toml_text.load(path, "models file", _settings)


def _settings(document: dict[str, Any]) -> OperatorSettings:
    settings = schema.convert(document, OperatorSettings, _DIALECT)
    mission_rules.check_tables(settings.models)
    _check_allowance(settings)
    return settings


def _check_allowance(settings: OperatorSettings) -> None:
    for key, paths in (("read", settings.sandbox.read), ("write", settings.sandbox.write)):
        for position, path in enumerate(paths):
            if not os.path.isabs(os.path.expanduser(path)):
                raise Flaw(
                    ("sandbox", key, position),
                    f"sandbox.{key} names {quoted(path)}, which is relative. Write the whole path.",
                )
    host_rules.check_entries(settings.sandbox.hosts)
    keys = set(map(key_variable, settings.models.values()))
    for position, name in enumerate(settings.sandbox.env):
        where = ("sandbox", "env", position)
        mission_rules.check_variable(where, name)
        if name in keys or name.startswith(access.PREFIX):
            raise Flaw(
                where,
                f"sandbox.env names {name}, which would hand every mission the fleet's own "
                "credentials. Remove it.",
            )
    allowed = settings.sandbox
    mission_rules.check_setup_env("sandbox", allowed.setup_env, allowed.env, keys)


def _swapped(old: OperatorSettings, new: OperatorSettings) -> OperatorSettings:
    """A name keeps its model if this process has the key of that one, and not of the new one."""
    models = dict(new.models)
    for label, spec in new.models.items():
        if (before := old.models.get(label, spec)) == spec:
            continue
        if (fault := _key_fault(spec)) and not _key_fault(before):
            log.warning("%s Until this process restarts, %s stays %s.", fault, label, before.name)
            models[label] = before
        elif spec.name != before.name:
            log.info("%s is now %s, and was %s.", label, spec.name, before.name)
    return OperatorSettings(models, new.sandbox)


def _key_fault(spec: ModelSpec) -> str | None:
    try:
        read_key(spec)
    except NightcrewError as error:
        return str(error)
    return None


class Watched:
    """The file's last good contents."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp = text_file.stamp(path)
        self._settings = load(path)

    def __call__(self) -> OperatorSettings:
        if (stamp := text_file.stamp(self._path)) != self._stamp:
            self._stamp = stamp
            try:
                self._settings = _swapped(self._settings, load(self._path))
            except NightcrewError as error:
                log.warning("%s The last good version stays in force.", error)
        return self._settings
