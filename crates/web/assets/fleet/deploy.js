// Deploys an image to a node by itself, outside any stack.

import { call, path } from "../api.js";
import { h } from "../dom.js";

/** @typedef {{name: string, public_key: string}} Key */

/** @param {string} uuid @param {Record<string, unknown>} info */
function setInstanceInfo(uuid, info) {
  const body = Object.entries(info).map(([key, value]) => ({
    op: "add",
    path: `/instance_info/${key}`,
    value,
  }));
  return call(path`v1/nodes/${uuid}`, { method: "PATCH", body });
}

export async function deployFields() {
  /** @type {[{images: {name: string}[]}, {keys: Key[]}]} */
  const [{ images }, { keys }] = await Promise.all([call("api/v1/images"), call("api/v1/keys")]);
  const imageOptions = images.map(({ name }) => h("option", {}, name));
  const keyOptions = keys.map((key) =>
    h("option", { value: JSON.stringify({ [key.name]: key.public_key }) }, key.name),
  );
  return [
    h(
      "label",
      {},
      "Image",
      h("select", { name: "image", required: true }, h("option", { value: "" }, "Choose…"), imageOptions),
    ),
    h(
      "label",
      {},
      "SSH key",
      h("select", { name: "keys" }, keyOptions, h("option", { value: "{}" }, "None")),
    ),
  ];
}

/** @param {string} uuid @param {FormData} answers */
export async function deploy(uuid, answers) {
  /** @type {{provision_state: string, instance_uuid: string | null, instance_info: Record<string, unknown>, driver_internal_info: {stack_id?: string}}} */
  const {
    provision_state: state,
    instance_uuid: instance,
    instance_info: before,
    driver_internal_info: internal,
  } = await call(path`v1/nodes/${uuid}`);
  // The server would refuse these too, but only after the node's record of its image was changed.
  if (internal.stack_id) throw new Error("it belongs to a stack; update or delete the stack instead");
  if (state !== "available" && state !== "deploy failed") {
    throw new Error(`it is ${state}; only an available node is deployed`);
  }
  if (state === "available" && instance) throw new Error(`it is reserved for the instance ${instance}`);
  const info = { image_source: answers.get("image"), ephemeral_gb: null, preserve_ephemeral: null };
  const configdrive = { meta_data: { public_keys: JSON.parse(String(answers.get("keys"))) } };
  await setInstanceInfo(uuid, info);
  try {
    await call(path`v1/nodes/${uuid}/states/provision`, {
      method: "PUT",
      body: { target: "active", configdrive },
    });
  } catch (refusal) {
    // The refusal says more than a failure to undo would.
    await setInstanceInfo(
      uuid,
      Object.fromEntries(Object.keys(info).map((key) => [key, before[key] ?? null])),
    ).catch(() => {});
    throw refusal;
  }
}
