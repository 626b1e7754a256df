// Web Storage holds about 5 MB, so a stored draft has only a reference to each attachment.
// The data is in IndexedDB, keyed by that reference.

const REFERENCE_PREFIX = "sidecall-attachment:";
const REFERENCE_PATTERN = /sidecall-attachment:[\w-]+/g;
const MAX_INLINE_LENGTH = 4096;
const EXPIRY_MS = 7 * 24 * 60 * 60 * 1000;
const STORE_NAME = "attachments";

/**
 * Returns whether `url` is a reference whose data was evicted or has expired.
 * @param {string} url
 */
export const isMissing = (url) => url.startsWith(REFERENCE_PREFIX);

/**
 * @param {IDBRequest} request
 * @returns {Promise<any>}
 */
const awaitRequest = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/**
 * Returns a copy of the containers in `value` that hold a changed attachment URL.
 * @param {any} value
 * @param {(url: string) => string} mapUrl
 * @returns {any}
 */
function mapAttachmentUrls(value, mapUrl) {
  if (typeof value !== "object" || value === null) return value;
  let result = value;
  for (const [key, child] of Object.entries(value)) {
    const isUrl = typeof child === "string" && (key === "url" || key === "file_data");
    const mapped = isUrl ? mapUrl(child) : mapAttachmentUrls(child, mapUrl);
    if (mapped === child) continue;
    if (result === value) result = Array.isArray(value) ? [...value] : { ...value };
    result[key] = mapped;
  }
  return result;
}

export class AttachmentStore {
  /** @type {Map<string, string>} */
  #referencesByUrl = new Map();
  /** @type {Map<string, string>} */
  #urlsByReference = new Map();
  /** @type {Promise<IDBDatabase> | undefined} */
  #database;
  /** Called when an attachment cannot be written. */
  onWriteError = () => {};

  /** @param {string} databaseName */
  constructor(databaseName) {
    this.databaseName = databaseName;
  }

  async #openStore() {
    if (!this.#database) {
      const request = indexedDB.open(this.databaseName);
      request.onupgradeneeded = () => request.result.createObjectStore(STORE_NAME).createIndex("usedAt", "usedAt");
      this.#database = awaitRequest(request);
    }
    return (await this.#database).transaction(STORE_NAME, "readwrite").objectStore(STORE_NAME);
  }

  /**
   * Loads the attachments that the stored drafts in `texts` refer to, and renews their expiry.
   * @param {string[]} texts
   */
  async load(texts) {
    const references = new Set(texts.flatMap((text) => text.match(REFERENCE_PATTERN) ?? []));
    // An attachment that cannot be read stays a reference, which the composer shows as missing.
    await Promise.allSettled(
      [...references].map(async (reference) => {
        const { url } = await awaitRequest((await this.#openStore()).get(reference));
        this.#register(reference, url);
      }),
    );
  }

  /**
   * @param {string} reference
   * @param {string} url
   */
  #register(reference, url) {
    this.#referencesByUrl.set(url, reference);
    this.#urlsByReference.set(reference, url);
    this.#write(reference, url).catch(() => this.onWriteError());
    return reference;
  }

  /**
   * @param {string} reference
   * @param {string} url
   */
  async #write(reference, url) {
    const store = await this.#openStore();
    store.put({ url, usedAt: Date.now() }, reference);
    await new Promise((resolve, reject) => {
      store.transaction.oncomplete = resolve;
      store.transaction.onabort = reject;
    });
  }

  async deleteExpired() {
    const store = await this.#openStore();
    const range = IDBKeyRange.upperBound(Date.now() - EXPIRY_MS);
    for (const reference of await awaitRequest(store.index("usedAt").getAllKeys(range))) store.delete(reference);
  }

  /**
   * Stores the large attachments in `value`, and returns it with references in their place.
   * @param {unknown} value
   */
  replaceWithReferences(value) {
    return mapAttachmentUrls(value, (url) => {
      if (url.length <= MAX_INLINE_LENGTH || !url.startsWith("data:")) return url;
      const createReference = () => REFERENCE_PREFIX + crypto.getRandomValues(new Uint32Array(3)).join("-");
      return this.#referencesByUrl.get(url) ?? this.#register(createReference(), url);
    });
  }

  /** @param {unknown} value */
  resolveReferences(value) {
    return mapAttachmentUrls(value, (url) => this.#urlsByReference.get(url) ?? url);
  }
}
