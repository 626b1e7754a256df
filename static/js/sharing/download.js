const OBJECT_URL_LIFETIME_MS = 60_000;

/**
 * Saves the attachment at `path`. Unlike a link, it throws the `detail` of an error response.
 * @param {string} path
 * @returns {Promise<void>}
 */
export async function downloadFile(path) {
  const response = await fetch(path);
  if (!response.ok) {
    const body = await response.json().catch(() => null);
    throw new Error(body?.detail ?? `The download failed with HTTP status ${response.status}.`);
  }
  const link = document.createElement("a");
  link.download = response.headers.get("Content-Disposition")?.match(/filename="(.+)"/)?.[1] ?? "";
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), OBJECT_URL_LIFETIME_MS);
}
