// Follows a run over its websocket. docs/live-protocol.md has the frames.
import { useEffect, useRef, useState } from "../vendor/preact.js";
import { api } from "./api.js";
import { parse } from "./json.js";
import { isActive } from "./lane/verdict.js";

const FRAME_MS = 16;
const LONGEST_PAUSE_MS = 4000;

/** A new lane, which shares with the old one whatever the changes left alone. */
function changed(old, changes) {
  const lane = { ...old, turns: [...old.turns] };
  const setTurn = (fields) => lane.turns.push({ ...lane.turns.pop(), ...fields });
  for (const [kind, value, more] of changes) {
    const turn = lane.turns.at(-1);
    switch (kind) {
      case "lane":
        Object.assign(lane, value);
        break;
      case "turn":
        lane.turns.push(value);
        break;
      case "text":
      case "reasoning":
      case "refusal":
        setTurn({ [kind]: turn[kind] + value });
        break;
      case "call":
        setTurn({ tool_calls: [...turn.tool_calls, value] });
        break;
      case "arguments": {
        const call = turn.tool_calls[value];
        setTurn({ tool_calls: turn.tool_calls.with(value, { ...call, arguments_text: call.arguments_text + more }) });
        break;
      }
      case "activity":
        setTurn({ activities: [...turn.activities, value] });
        break;
      case "set":
        setTurn(value);
        break;
    }
  }
  return lane;
}

/** Calls `onState({run, error, offline})` at most once a frame. */
class Follower {
  #run = null;
  #lanes = new Map();
  #ended = false;
  #error = null;
  #failures = 0;
  #socket = null;
  #timer = 0;
  #frame = 0;

  constructor(id, onState) {
    Object.assign(this, { id, onState });
  }

  connect() {
    this.close();
    this.#ended = false;
    const pieces = [];
    const socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws/runs/${this.id}`);
    socket.onmessage = ({ data }) => {
      const frame = parse(data);
      if (frame.type !== "part") return this.#apply(frame);
      pieces.push(frame.text);
      if (frame.last) this.#apply(parse(pieces.splice(0).join("")));
    };
    socket.onclose = () => this.#ended || this.#recover(socket);
    this.#socket = socket;
  }

  close() {
    clearTimeout(this.#timer);
    clearTimeout(this.#frame);
    this.#frame = 0;
    if (this.#socket) Object.assign(this.#socket, { onmessage: null, onclose: null }).close();
    this.#socket = null;
  }

  #apply(frame) {
    switch (frame.type) {
      case "run":
        // The lanes stay on the page until their fresh copies replace them.
        this.#run = frame.run;
        this.#failures = 0;
        break;
      case "lane":
        this.#lanes.set(frame.lane.id, frame.lane);
        break;
      case "changes":
        for (const [id, changes] of Object.entries(frame.lanes)) {
          this.#lanes.set(id, changed(this.#lanes.get(id), changes));
        }
        break;
      case "end":
        // A run that is deleted, alone or with its owner, ends with its lanes still active.
        // The API then gives the cause.
        this.#ended = this.#lanes.size > 0 && ![...this.#lanes.values()].some(isActive);
        if (!this.#ended) this.#failures ||= 1;
        break;
    }
    this.#announce();
  }

  async #recover(socket) {
    // A refused socket gives no reason, but the API does. It also serves the run where a proxy
    // lets no websocket through.
    if (this.#failures++) {
      const run = await api.get(`/api/runs/${this.id}`).catch((error) => {
        if (error.status >= 400 && error.status < 500) this.#error = error;
      });
      if (socket !== this.#socket) return;
      if (run) {
        this.#run = run;
        this.#lanes = new Map(run.lanes.map((lane) => [lane.id, lane]));
        this.#ended = run.status === "done";
      }
      this.#announce();
    }
    if (this.#error || this.#ended) return;
    this.#timer = setTimeout(() => this.connect(), Math.min(100 * 2 ** this.#failures, LONGEST_PAUSE_MS));
  }

  /** Lanes are still arriving. Drawing them one by one would make the columns jump. */
  get #loading() {
    if (!this.#run || this.#ended || this.#failures > 1) return false;
    const { models, repeats = 1 } = this.#run.spec;
    return this.#run.status === "done" || this.#lanes.size < models.length * repeats;
  }

  #announce() {
    if (this.#loading) return;
    // In an animation frame, drawing and layout would add up to one long task.
    this.#frame ||= setTimeout(() => {
      this.#frame = 0;
      const status = this.#ended ? "done" : "running";
      const run = this.#run && { ...this.#run, status, lanes: [...this.#lanes.values()] };
      this.onState({ id: this.id, run, error: this.#error, offline: this.#failures > 1 && !this.#ended });
    }, FRAME_MS);
  }
}

/** Call `resume()` after anything that sets an ended run going again. */
export function useLiveRun(id) {
  const [state, setState] = useState({});
  const follower = useRef();
  useEffect(() => {
    if (!id) return;
    const own = (follower.current = new Follower(id, setState));
    own.connect();
    return () => own.close();
  }, [id]);
  return { run: null, ...(state.id === id && state), resume: () => follower.current.connect() };
}
