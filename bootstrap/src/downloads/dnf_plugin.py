"""Leads dnf to bootpack's proxy. It does nothing outside the steps of a run."""

import os

import dnf

CACHE = os.environ.get("BOOTPACK_DNF_CACHE")


class BootpackDownloads(dnf.Plugin):
    name = "bootpack-downloads"

    def pre_config(self) -> None:
        # The system's cache may be newer than the recording.
        if CACHE and os.geteuid() == 0:
            self.base.conf.cachedir = CACHE

    def config(self) -> None:
        # A proxy in dnf's own settings would win over the variable.
        if CACHE:
            for settings in (self.base.conf, *self.base.repos.values()):
                settings.proxy = os.environ.get("https_proxy", "")
