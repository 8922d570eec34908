"""Who hears of upstream changes."""

from harvester.settings.section import Section


class SubscriptionSettings(Section):
    pass
