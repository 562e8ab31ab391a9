// The account's screen: keeping a guest's progress, changing the password, and exporting or deleting everything.

import { byId, onSubmit, write } from "./dom.js";

/** @import { Lobby, SignInWays } from "/throng/index.js" */
/** @import { Menu } from "./menu.js" */

export class AccountScreen {
  #lobby;

  /**
   * @param {Lobby} lobby
   * @param {Menu} menu
   */
  constructor(lobby, menu) {
    this.#lobby = lobby;
    /** @type {(id: string, request: (values: Record<string, string>) => Promise<void>, done: string) => void} */
    const handle = (id, request, done) =>
      onSubmit(id, (values, form) =>
        menu.attempt(async () => {
          await request(values);
          form.reset();
          await menu.showHome();
          write("done", done);
        }),
      );
    handle("upgrade", ({ name, password }) => lobby.upgrade(name, password), "Your progress is safe in your account.");
    handle("change-password", ({ password, next }) => lobby.changePassword(password, next), "Your password is changed, and every other device is logged out.");
    handle("delete", ({ password }) => lobby.deleteAccount(password), "Your account is deleted.");
    byId("export").addEventListener("click", () => menu.attempt(() => this.#download()));
  }

  /**
   * Offers what this account can do.
   * @param {SignInWays} ways
   */
  async prepare({ registration, issuers }) {
    const { name, is_guest, has_password } = await this.#lobby.account();
    write("account-name", name);
    byId("guest-only").hidden = !is_guest || !(registration || issuers.length > 0);
    byId("upgrade").hidden = !registration;
    byId("change-password").hidden = !has_password;
    /** @type {HTMLFieldSetElement} */ (byId("delete-password")).disabled = byId("delete-password").hidden = !has_password;
    byId("danger").removeAttribute("open");
  }

  async #download() {
    const file = new Blob([JSON.stringify(await this.#lobby.exportAccount(), null, 2)], { type: "application/json" });
    const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "account.json" });
    link.click();
    URL.revokeObjectURL(link.href);
  }
}
