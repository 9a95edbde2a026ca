// Requests to the agent, and the session's token.

const TOKEN_KEY = "crossvein-session";
const READ_TIMEOUT_MS = 8000, WRITE_TIMEOUT_MS = 30000;

/** Dispatches "unauthorized" when the agent rejects the session. */
export const sessionEvents = new EventTarget();

/** `status` is the HTTP status, or null if no response from the agent arrived. */
export class ApiError extends Error {
  constructor(message, status, code = null) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** Stores `token` for all tabs, or removes it if null. Returns the previous token. */
export function setToken(token) {
  const previousToken = localStorage.getItem(TOKEN_KEY);
  if (token) localStorage.setItem(TOKEN_KEY, token);
  else localStorage.removeItem(TOKEN_KEY);
  return previousToken;
}

export const formatQuery = (parameters) =>
  new URLSearchParams(Object.entries(parameters).filter(([, value]) => value || value === 0)).toString();

/** Returns the parsed response, or a Blob with `asBlob`. `body` is FormData or a JSON value. */
export async function sendRequest(method, path, body, { asBlob = false, timeoutMs } = {}) {
  const token = localStorage.getItem(TOKEN_KEY);
  let response, content;
  try {
    response = await fetch(`api/${path}`, {
      method,
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      body: body instanceof FormData ? body : JSON.stringify(body),
      signal: AbortSignal.timeout(timeoutMs ?? (method === "GET" ? READ_TIMEOUT_MS : WRITE_TIMEOUT_MS)),
    });
    content = await (asBlob && response.ok ? response.blob() : response.json());
  } catch {
    throw new ApiError(`the scanner did not answer${method === "GET" ? "" : ", so this may or may not have taken effect"}`, null);
  }
  if (response.status === 401 && token === localStorage.getItem(TOKEN_KEY)) sessionEvents.dispatchEvent(new Event("unauthorized"));
  if (!response.ok) throw new ApiError(content.message ?? response.statusText, response.status, content.code);
  return content;
}

export const getJson = (path, parameters = {}) => sendRequest("GET", `${path}?${formatQuery(parameters)}`);
/** Like `getJson`, but resolves to null for status 404. */
export const findJson = (path) => getJson(path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
export const postJson = (path, body = {}) => sendRequest("POST", path, body);

export async function downloadFile(path, parameters, fileName) {
  const blob = await sendRequest("GET", `${path}?${formatQuery(parameters)}`, undefined, { asBlob: true, timeoutMs: 600000 });
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
