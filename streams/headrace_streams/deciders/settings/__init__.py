"""One entity holds the operator's settings, and each partition keeps a copy to decide by."""

from headrace_streams.deciders.settings.decider import SettingsCopyDecider, SettingsDecider

DECIDERS = (SettingsDecider(), SettingsCopyDecider())
