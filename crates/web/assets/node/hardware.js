// The agent's last report on a node.

import { h } from "../dom.js";
import { bytes } from "../format.js";
import { card, code, empty, facts } from "../widgets.js";

/** @typedef {string | null} Text */
/** @typedef {{name: string, bytes: number, rotational: boolean, model: Text, serial: Text, transport: Text}} Disk */
/** @typedef {{chassis: string, port: string, system_name: Text, vlan: number | null}} Neighbour */
/** @typedef {{name: string, mac: string, driver: Text, link: boolean | null, neighbour: Neighbour | null}} Nic */
/**
 * @typedef {object} Hardware
 * @property {{serial: Text}} identity
 * @property {Text} vendor
 * @property {Text} product
 * @property {Text} cpu_model
 * @property {string} architecture
 * @property {number} cpus
 * @property {number} memory_mb
 * @property {string} boot_mode
 * @property {Disk[]} disks
 * @property {Nic[]} nics
 */

/** @param {(Text | false | undefined | 0)[]} parts */
const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {string} text */
const aside = (text) => h("div", { class: "muted" }, text);

/** @param {Hardware | null} report */
export function hardwareCard(report) {
  if (!report)
    return card("Hardware", empty("No agent has run on this node yet. Inspect it to see its hardware."));
  const system = facts([
    ["Model", joined(report.vendor, report.product)],
    ["Serial", code(report.identity.serial)],
    ["Processors", `${report.cpus} × ${report.cpu_model ?? report.architecture}`],
    ["Memory", bytes(report.memory_mb * 2 ** 20)],
    ["Firmware", report.boot_mode.toUpperCase()],
  ]);
  const disks = facts(
    report.disks.map((disk) => [
      disk.name.replace(/.*\//, ""),
      [
        joined(bytes(disk.bytes), disk.transport, disk.rotational ? "rotating" : "solid state"),
        aside(joined(disk.model, disk.serial)),
      ],
    ]),
  );
  const nics = facts(
    report.nics.map(({ name, mac, driver, link, neighbour }) => [
      name,
      [
        code(mac),
        aside(joined(driver, link !== null && (link ? "link up" : "no link"))),
        neighbour &&
          aside(
            joined(
              neighbour.system_name ?? neighbour.chassis,
              `port ${neighbour.port}`,
              neighbour.vlan && `VLAN ${neighbour.vlan}`,
            ),
          ),
      ],
    ]),
  );
  return card("Hardware", [
    system,
    h("h3", {}, `Disks (${report.disks.length})`),
    disks,
    h("h3", {}, `Interfaces (${report.nics.length})`),
    nics,
  ]);
}
