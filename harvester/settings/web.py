"""The settings of `harvester serve`."""

from harvester.settings.section import Section


class WebSettings(Section):
    pass
