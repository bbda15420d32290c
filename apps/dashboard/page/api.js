/** Asks `muster dashboard`, and throws its reason if it refuses. The page's own path carries the token. */
export async function ask(route, parameters = {}, method = "GET") {
  const response = await fetch(`api/${route}?${new URLSearchParams(parameters)}`, { method }).catch(() => {
    throw new Error("muster dashboard has stopped, so this page no longer changes");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}
