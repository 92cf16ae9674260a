import assert from "node:assert/strict";
import { test } from "node:test";
import { Throttle } from "../../../specviz/ui/static/js/lib/throttle.js";

/** A clock and one timer, which only the test moves. */
function stillTime(t) {
  const time = { now: 0, timer: null };
  t.mock.method(performance, "now", () => time.now);
  t.mock.method(globalThis, "setTimeout", (fire, delay) => {
    assert.equal(time.timer, null, "one run is planned at a time");
    time.timer = { fire, at: time.now + Math.max(0, delay) };
    return 1;
  });
  t.mock.method(globalThis, "clearTimeout", () => {
    time.timer = null;
  });
  return time;
}

/** When each run begins, if work of these costs is always being asked for. */
async function starts(t, costs, pace) {
  const [time, begun] = [stillTime(t), []];
  const throttle = new Throttle(async () => {
    const cost = costs[begun.push(time.now) - 1];
    await null;
    time.now += cost;
  }, pace);
  for (const _ of costs) {
    throttle.soon();
    throttle.soon();
    time.now = time.timer.at;
    await time.timer.fire();
  }
  return begun;
}

test("costly work keeps to its share of the time", async (t) => {
  assert.deepEqual(await starts(t, [20, 20, 20, 20], { leastMs: 100, share: 0.05 }), [0, 100, 500, 900]);
});

test("one slow run does not hold up the next ones", async (t) => {
  assert.deepEqual(await starts(t, [1, 300, 1, 1], { leastMs: 100, share: 0.05 }), [0, 100, 400, 500]);
});

test("running it now, or cancelling it, drops the run that was planned", (t) => {
  const [time, work] = [stillTime(t), t.mock.fn()];
  const throttle = new Throttle(work, { share: 0.05 });
  for (const end of [() => throttle.cancel(), () => throttle.now()]) {
    throttle.soon();
    assert.ok(time.timer);
    end();
    assert.equal(time.timer, null);
  }
  assert.equal(work.mock.callCount(), 1);
});

test("however slow the work is, it never rests for long", async (t) => {
  assert.deepEqual(await starts(t, [900, 900, 900, 900], { share: 0.04 }), [0, 900, 2100, 3300]);
});
