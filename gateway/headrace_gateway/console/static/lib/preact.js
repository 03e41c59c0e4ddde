// The one place that knows the globals of vendor/.

export const { render } = preact;
export const { useEffect, useErrorBoundary, useLayoutEffect, useMemo, useRef, useState } =
  preactHooks;
export const html = htm.bind(preact.h);

/** A value that components can follow with `use()`. */
export function store(value) {
  const followers = new Set();
  return {
    get: () => value,
    set(next) {
      value = next;
      for (const follower of followers) follower(next);
    },
    follow(follower) {
      followers.add(follower);
      return () => followers.delete(follower);
    },
    use() {
      const [, redraw] = useState(value);
      useLayoutEffect(() => this.follow(redraw), []);
      return value;
    },
  };
}
