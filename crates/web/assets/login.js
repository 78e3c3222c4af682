// Asks for the token.

import { ApiError, messageOf, signIn } from "./api.js";
import { h } from "./dom.js";
import { code, problemLine } from "./widgets.js";

export function loginPage() {
  const problem = problemLine();
  const token = h("input", {
    id: "token",
    type: "password",
    autocomplete: "current-password",
    required: true,
    pattern: "[ -~]*",
    title: "A token has only ASCII characters.",
  });
  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    try {
      await signIn(token.value.trim());
    } catch (error) {
      problem.show(
        error instanceof ApiError && error.status === 401
          ? "That is not this server's token."
          : messageOf(error),
      );
      token.select();
    }
  }
  const form = h(
    "form",
    { class: "card", onsubmit: submit },
    h("img", { src: "logo.svg", alt: "" }),
    h("h1", {}, "Undercroft"),
    // For password managers.
    h("input", { autocomplete: "username", value: "admin", hidden: true }),
    h("label", { for: "token" }, "Token"),
    token,
    problem.element,
    h("button", { class: "primary" }, "Sign in"),
    h(
      "p",
      { class: "muted" },
      "It comes from an admin, or from the file ",
      code("admin-token"),
      " in the server's data directory. Only this tab keeps it.",
    ),
  );
  return h("main", { class: "login" }, form);
}
