"""Drives a Redfish BMC with Ironic's client library, and prints what it saw."""

import json
import sys

import sushy  # type: ignore


def main(url: str, authentication: str, user: str, password: str) -> None:
    kinds = {"basic": sushy.auth.BasicAuth, "session": sushy.auth.SessionAuth}
    with kinds[authentication](user, password) as auth:
        root = sushy.Sushy(url, auth=auth)
        system = root.get_system()
        power = []
        for reset in ["On", "GracefulShutdown", "ForceOn", "ForceOff"]:
            system.reset_system(sushy.ResetType(reset))
            system.refresh()
            power.append(system.power_state.value)
        system.set_system_boot_options(
            sushy.BootSource.HDD,
            enabled=sushy.BootSourceOverrideEnabled.CONTINUOUS,
            mode=sushy.BootSourceOverrideMode.UEFI,
        )
        system.refresh()
        boot = system.boot
        seen = {
            "uuid": system.uuid,
            "macs": list(system.ethernet_interfaces.summary),
            "power": power,
            "boot": [boot.target.value, boot.enabled.value, boot.mode.value],
        }
    print(json.dumps(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
