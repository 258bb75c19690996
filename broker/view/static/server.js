// Talking to the viewer's server.

const PATIENCE_MS = 20_000;

/** The server answered, and said no. Any other failure means that it could not be reached. */
export class Refusal extends Error {}

export const ask = (path, query) => request(`api/${path}?${new URLSearchParams(query)}`);

export const tell = (path, content) => request(`api/${path}`, { method: "POST", body: JSON.stringify(content) });

async function request(address, options) {
  const response = await fetch(address, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.ok) return response.json();
  throw new (response.status < 500 ? Refusal : Error)(await response.text());
}

/** Save what an address holds. A plain link would show a refusal as a failed download, without its reason. */
export async function download({ href, download }) {
  const response = await fetch(href);
  if (!response.ok) throw new Refusal(await response.text());
  const file = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href: file, download }).click();
  setTimeout(() => URL.revokeObjectURL(file), PATIENCE_MS);
}
