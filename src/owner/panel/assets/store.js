// A value that several components follow.

import { useLayoutEffect, useState } from "preact/hooks";

/** @template Value */
export class Store {
  /** @type {Set<(change: {}) => void>} */
  #followers = new Set();

  /** @param {Value} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {Value} value */
  set(value) {
    if (value === this.value) return;
    this.value = value;
    this.#followers.forEach((follow) => follow({}));
  }

  /** A hook: the component is drawn again when the value changes. */
  use() {
    const [, follow] = useState({});
    useLayoutEffect(() => {
      this.#followers.add(follow);
      return () => void this.#followers.delete(follow);
    }, []);
    return this.value;
  }
}
