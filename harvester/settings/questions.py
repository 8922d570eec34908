"""The settings of `tags`, `check` and `erasure`."""

from harvester.settings.section import Section


class TagRule(Section):
    pass


class CheckSettings(Section):
    pass


class ErasureSettings(Section):
    pass
