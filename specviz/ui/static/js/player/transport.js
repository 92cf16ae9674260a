// The controls of a timeline. Play and the scrubber are in sight, and the rest are folded under More.

import { button, choices, el, setText } from "../lib/dom.js";
import { seconds } from "../lib/figures.js";
import { Pace } from "./pace.js";
import { SPEEDS } from "./timeline.js";

export class Transport {
  /** `onmove` is called before the reader moves the playhead. `extras` go under More. */
  constructor(timeline, onmove, extras) {
    this.timeline = timeline;
    const moving = (move) => () => (onmove(), move());
    this.keys = {
      " ": () => timeline.toggle(),
      ArrowLeft: moving(() => timeline.step(-1)),
      ArrowRight: moving(() => timeline.step(1)),
      Home: moving(() => timeline.seek(0)),
      End: moving(() => timeline.seek(Infinity)),
    };
    const control = (icon, label, key) =>
      button(el(`span.sv-icon.is-${icon}`), this.keys[key], { "aria-label": label, title: `${label} (${key})` });
    [this.icon, this.label] = [el("span.sv-icon"), el("span")];
    this.play = button([this.icon, this.label], this.keys[" "], { "aria-keyshortcuts": "Space" });
    this.play.classList.add("sv-play");
    this.scrubber = el("input", { type: "range", min: 0, max: 1000, value: 0, "aria-label": "Timeline" });
    this.scrubber.addEventListener("input", moving(() => timeline.seek((this.scrubber.value / 1000) * timeline.race.seconds)));
    this.clock = el("span.sv-clock");
    const speeds = SPEEDS.map((speed) => [speed, `${speed}×`]);
    this.speeds = choices("Playback speed", speeds, (speed) => timeline.setSpeed(speed));
    this.pace = new Pace(timeline);
    const steps = el(
      ".sv-choices",
      control("start", "To the start", "Home"),
      control("back", "Previous pass", "ArrowLeft"),
      control("forward", "Next pass", "ArrowRight"),
      control("end", "To the end", "End"),
    );
    this.folded = el(".sv-extras", { hidden: true }, steps, this.speeds.node, extras);
    const more = button("More", () => {
      this.folded.hidden = !this.folded.hidden;
      more.ariaExpanded = !this.folded.hidden;
    }, { "aria-expanded": "false" });
    more.classList.add("sv-unfold");
    this.node = el(".sv-transport", this.play, this.pace.node, this.scrubber, el(".sv-aside", this.clock, more), this.folded);
  }

  show() {
    const { time, race, playing, following, live, speed } = this.timeline;
    const moving = playing || following;
    const over = !moving && !live && time >= race.seconds;
    const replay = race.untimed ? "Watch pass by pass" : race.predicted ? "Watch as predicted" : speed === 1 ? "Watch at true speed" : speed < 1 ? "Watch in slow motion" : `Watch at ${speed}×`;
    this.speeds.choose(speed);
    this.pace.show();
    setText(this.label, moving ? "Pause" : over ? replay : "Play");
    this.icon.className = `sv-icon is-${moving ? "pause" : "play"}`;
    this.play.classList.toggle("is-inviting", !moving);
    this.scrubber.value = race.seconds ? (time / race.seconds) * 1000 : 0;
    this.scrubber.style.setProperty("--played", `${this.scrubber.value / 10}%`);
    setText(this.clock, race.untimed ? `pass ${race.stepsBy("plain", time)}` : seconds(time, 1));
    this.scrubber.ariaValueText = this.clock.textContent;
  }
}
