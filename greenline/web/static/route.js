// What is shown stands in the address, so reloading, the back button and a copied link all work.

export const route = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The address of this view with some parts changed. Null takes a part out. */
export function link(changes) {
  const parts = Object.entries({ ...route(), ...changes }).filter(([, value]) => value != null);
  return `#${new URLSearchParams(parts)}`;
}

export const linkToBatch = (batch) => `#${new URLSearchParams({ batch })}`;

export function go(changes) {
  location.hash = link(changes);
}
