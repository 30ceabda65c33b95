// Draws the grid that the server sends, and sends back what is typed.
// Text from the terminal and from labels only ever goes into textContent.

const [state, grants, login, password, problem, terminal, grid, screen, cursor, keyboard] =
  "state grants login password problem terminal grid screen cursor keyboard"
    .split(" ").map((id) => document.getElementById(id));

const BASIC_COLOURS = [
  "#20262e", "#e5534b", "#57ab5a", "#d4a72c", "#4184e4", "#b083f0", "#39c5cf", "#c9d1d9",
  "#6e7a88", "#ff7b72", "#7ee787", "#f2cc60", "#79c0ff", "#d2a8ff", "#76e3ea", "#ffffff",
];
const KEY_NAMES = /^(enter|tab|escape|backspace|delete|insert|up|down|left|right|home|end|pageup|pagedown|f([1-9]|1[0-2]))$/;
const STORED_TOKEN = `shellquay ${location.pathname}`;
const RECONNECT_MS = 1000;

let token = sessionStorage.getItem(STORED_TOKEN);
let known = {};
let unsent = [];
let sending = false;

function request(path, body) {
  const headers = { "X-Shellquay-Viewer": token ?? "", "Content-Type": "application/json" };
  return fetch(path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
}

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function colour(value) {
  if (typeof value !== "number") return value;
  if (value < 16) return BASIC_COLOURS[value];
  const level = (step) => (step % 6 ? 55 + 40 * (step % 6) : 0);
  const channels = value >= 232
    ? Array(3).fill(8 + 10 * (value - 232))
    : [36, 6, 1].map((place) => level(Math.floor((value - 16) / place)));
  return `rgb(${channels})`;
}

function drawRun([text, width, [foreground, background, attributes]]) {
  const span = element("span", text, attributes);
  const colours = [colour(foreground) ?? "var(--ink)", colour(background) ?? "var(--paper)"];
  [span.style.color, span.style.backgroundColor] = attributes.includes("inverse") ? colours.reverse() : colours;
  span.style.width = `${width}ch`;
  return span;
}

function drawGrant({ label, preset, keys, seconds_left: left }) {
  const item = element("li", "", preset);
  const time = new Date(left * 1000).toISOString().slice(left < 3600 ? 14 : 11, 19);
  item.append(element("bdi", label), element("span", keys ? `${preset} + keys` : preset), element("span", `${time} left`));
  return item;
}

function draw(frame) {
  Object.assign(known, frame);
  if (frame.size) {
    screen.replaceChildren(...Array.from({ length: frame.size[0] }, () => element("div")));
    grid.style.setProperty("--cols", frame.size[1]);
  }
  for (const [row, runs] of Object.entries(frame.rows ?? {})) {
    screen.children[row].replaceChildren(...runs.map(drawRun));
  }
  cursor.hidden = !known.cursor || Boolean(known.ended);
  if (frame.cursor) {
    grid.style.setProperty("--row", frame.cursor[0]);
    grid.style.setProperty("--col", frame.cursor[1]);
  }
  if (frame.grants) grants.replaceChildren(...frame.grants.map(drawGrant));
  if ("read_only" in frame) state.textContent = frame.read_only ? "Live, read-only" : "Live";
  if (frame.ended) {
    state.textContent = `Ended with exit code ${frame.ended.exit_code}`;
    grants.replaceChildren();
  }
}

async function follow(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    lines.forEach((line) => draw(JSON.parse(line)));
  }
}

async function watch() {
  while (!known.ended) {
    try {
      const response = await request("view");
      if (response.status === 401) return askForPassword((await response.json()).message);
      if (response.ok) {
        [login.hidden, terminal.hidden] = [true, false];
        keyboard.focus({ preventScroll: true });
        await follow(response);
        continue;
      }
      state.textContent = (await response.json()).message;
    } catch {
      state.textContent = "Not connected. Trying again…";
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

function askForPassword(message) {
  sessionStorage.removeItem(STORED_TOKEN);
  [token, known] = [null, {}];
  [screen, grants, state].forEach((part) => part.replaceChildren());
  [login.hidden, terminal.hidden] = [false, true];
  problem.textContent = message;
  password.focus();
}

// One request at a time keeps the strokes in order. What fails is dropped, never typed later.
async function type(stroke) {
  if (known.read_only || known.ended) return;
  unsent.push(stroke);
  if (sending) return;
  sending = true;
  try {
    while (unsent.length) {
      const response = await request("input", { strokes: unsent.splice(0) });
      if (!response.ok) throw new Error((await response.json()).message);
      if (!known.ended) state.textContent = "Live";
    }
  } catch (error) {
    if (!known.ended) state.textContent = `Not typed: ${error.message}`;
  }
  [unsent, sending] = [[], false];
}

function keyName(event) {
  const key = event.key.toLowerCase().replace("arrow", "");
  if (event.metaKey || event.isComposing || (event.ctrlKey && event.altKey)) return null;
  if (event.ctrlKey) {
    if (event.shiftKey && /^[cv]$/.test(key)) return null; // Copy and paste.
    if (key === " ") return "ctrl-space";
    return /^([a-z[\\\]^_]|up|down|left|right|home|end)$/.test(key) ? `ctrl-${key}` : null;
  }
  if (event.altKey && /^[a-z.]$/.test(key)) return `alt-${key}`;
  if (event.shiftKey && key === "insert") return null;
  if (event.shiftKey && key === "tab") return "shift-tab";
  return KEY_NAMES.test(key) ? key : null;
}

function typeText(event) {
  if (event.isComposing || !keyboard.value) return;
  type({ text: keyboard.value });
  keyboard.value = "";
}

keyboard.addEventListener("keydown", (event) => {
  const key = keyName(event);
  if (key && !known.read_only) {
    event.preventDefault();
    type({ key });
  }
});
keyboard.addEventListener("input", typeText);
keyboard.addEventListener("compositionend", typeText);
keyboard.addEventListener("paste", (event) => {
  event.preventDefault();
  type({ paste: event.clipboardData.getData("text/plain") });
});
terminal.addEventListener("click", () => {
  if (getSelection().isCollapsed) keyboard.focus({ preventScroll: true });
});

login.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    const response = await request("login", { password: password.value });
    const answer = await response.json();
    password.value = "";
    if (!response.ok) throw new Error(answer.message);
    token = answer.token;
    sessionStorage.setItem(STORED_TOKEN, token);
    watch();
  } catch (error) {
    problem.textContent = error.message;
  }
});

if (token) watch();
else askForPassword("");
