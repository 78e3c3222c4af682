// Shrinks a stack's resources to a graph that can be read: one level of nesting at a time, with copies as one
// family, and without the arrows that others imply.

import { naturally } from "../format.js";

/**
 * @typedef {object} Resource
 * @property {string} resource_path
 * @property {string} resource_type
 * @property {string} resource_status
 * @property {string} resource_status_reason
 * @property {string[]} depends_on
 */
/**
 * Resources of one type whose paths differ only in their numbers.
 * @typedef {object} Family
 * @property {string} key
 * @property {string} label
 * @property {string} type
 * @property {string} pattern Their path, with `*` for each number.
 * @property {Resource[]} members
 * @property {Resource[]} inside What the members hold at any depth, if they are nested stacks or groups.
 * @property {Family[]} needs
 */

/** @param {Resource} resource */
const patternOf = (resource) => resource.resource_path.replace(/\d+/g, "*");

/** Their last name, with `*` for each number that differs among them. @param {Resource[]} members */
function labelOf(members) {
  const [first = [], ...others] = members.map((member) =>
    member.resource_path.replace(/.*\//, "").split(/(\d+)/),
  );
  return first.map((part, at) => (others.every((other) => other[at] === part) ? part : "*")).join("");
}

/**
 * @param {Resource[]} resources
 * @param {string} level The pattern of the family to look inside, or nothing for the top.
 * @returns {Family[]} Each after those that it needs.
 */
export function fold(resources, level) {
  const depth = level ? level.split("/").length + 1 : 1;
  /** The path of what holds it at this level. @param {string} path */
  const lift = (path) => path.split("/", depth).join("/");
  const below = resources.filter((resource) => !level || patternOf(resource).startsWith(`${level}/`));
  const here = below.filter(({ resource_path: path }) => lift(path) === path);
  here.sort((a, b) => naturally(a.resource_path, b.resource_path));

  /** @type {Map<string, Family>} */
  const byPath = new Map();
  for (const [key, members] of Map.groupBy(here, (each) => `${patternOf(each)} ${each.resource_type}`)) {
    const first = /** @type {Resource} */ (members[0]);
    const family = {
      key,
      label: labelOf(members),
      type: first.resource_type,
      pattern: patternOf(first),
      members,
      inside: [],
      needs: [],
    };
    for (const member of members) byPath.set(member.resource_path, family);
  }
  for (const resource of below) {
    if (!byPath.has(resource.resource_path)) byPath.get(lift(resource.resource_path))?.inside.push(resource);
  }
  return connect(new Set(byPath.values()), (path) => byPath.get(lift(path)));
}

/** Fills in `needs`. @param {Set<Family>} families @param {(path: string) => Family | undefined} familyOf */
function connect(families, familyOf) {
  /** All that each family needs, directly or not. @type {Map<Family, Set<Family>>} */
  const ancestors = new Map();
  /** @type {Set<Family>} */
  const begun = new Set();

  /** @param {Family} family */
  function visit(family) {
    if (begun.has(family)) return;
    begun.add(family);
    const paths = [...family.members, ...family.inside].flatMap((resource) => resource.depends_on);
    const needed = new Set(paths.flatMap((path) => familyOf(path) ?? []));
    needed.forEach(visit);
    // Folding can make a circle out of a chain. The arrow that would close it is left out.
    const direct = [...needed].filter((other) => ancestors.has(other));
    const implied = new Set(direct.flatMap((other) => [...(ancestors.get(other) ?? [])]));
    family.needs = direct.filter((other) => !implied.has(other));
    ancestors.set(family, new Set([...direct, ...implied]));
  }
  families.forEach(visit);
  return [...ancestors.keys()];
}
