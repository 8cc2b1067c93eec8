// Ways forward from a refusal. Each is tried on the service first, so that only those that work are offered.

import { amounts, count } from "../base/amounts.js";
import { HOUR, MINUTE, length, readLength } from "../base/time.js";
import { look } from "./hold.js";
import { ANYWHERE, checkOf, filled, lacksStart, lengthField } from "./request.js";
import { askSlots, weekOf } from "./slots.js";

const MOST_OFFERS = 3;

/**
 * Up to three `{label, changes}`. It stops asking once `isWanted` says no. With `firstDay`, each must give a start
 * in that week.
 */
export async function waysForward(request, workflows, isWanted, firstDay) {
  async function fits(changed) {
    if (!lacksStart(changed)) return (await look(checkOf(changed, workflows))).status === "available";
    if (!firstDay) return hasStart(await askSlots(changed, workflows, {}, 1), changed);
    return (await weekOf(changed, workflows, firstDay)).days.some((each) => each.starts.length);
  }

  const works = async (changes) =>
    isWanted() &&
    fits({ ...request, ...changes }).catch((problem) =>
      problem.status === 400 ? false : Promise.reject(problem),
    );

  /** The offer for the largest number below `asked` that works, by bisection. */
  async function largest(asked, offerFor) {
    if (!(asked > 1) || !(await works(offerFor(1).changes))) return null;
    let [good, bad] = [1, Math.min(Math.ceil(asked), Number.MAX_SAFE_INTEGER)];
    while (bad - good > 1) {
      const middle = good + Math.floor((bad - good) / 2);
      if (await works(offerFor(middle).changes)) good = middle;
      else bad = middle;
    }
    return offerFor(good);
  }

  const found = [];
  for (const { asked, offerFor, ...offer } of candidatesOf(request)) {
    const working = offerFor ? await largest(asked, offerFor) : (await works(offer.changes)) && offer;
    if (working && found.push(working) === MOST_OFFERS) break;
  }
  return found;
}

/** Without a deadline, slots are listed for two weeks, and a later start is only named. */
const hasStart = ({ items, earliest_start: later }, { finishBy }) =>
  items.length > 0 || Boolean(later && !finishBy);

/** What gives up least comes first. One with `offerFor` stands for every number below the one that was `asked`. */
function candidatesOf(request) {
  const { repeat, finishBy, show } = request;
  const total = readLength(request[lengthField(request)]);
  const grain = total > HOUR ? 15 * MINUTE : MINUTE;
  const shorter = (grains) => ({
    label: `Shorten it to ${length(grains * grain, 3)}`,
    changes: { [lengthField(request)]: length(grains * grain, 3) },
  });
  const fewer = (times) => ({
    label: `Repeat it ${count(times, "time")}`,
    changes: { count: String(times) },
  });
  return [
    repeat &&
      !lacksStart(request) &&
      !request.skip && { label: "Skip those that do not fit", changes: { skip: true } },
    finishBy && { label: "Drop the deadline", changes: { finishBy: null } },
    ...(request.source === "amount" ? smaller(request) : []),
    { asked: total / grain, offerFor: shorter },
    repeat && { asked: +request.count, offerFor: fewer },
    show === "timeline" && request.preempt && { label: "Do not preempt", changes: { preempt: false } },
    !lacksStart(request) &&
      repeat !== "cron" && { label: "See the times that fit", changes: { show: "times", start: null } },
    finishBy &&
      !lacksStart(request) && {
        label: "See the times after the deadline",
        changes: { show: "times", start: null, finishBy: null },
      },
  ].filter(Boolean);
}

function smaller({ on, instance, where, same, nodes, demand }) {
  const lessOf = ([name, text]) => {
    const [, number, unit] = text.trim().match(/^([\d.]*)(.*)$/);
    const offerFor = (less) => ({
      label: `Ask for ${amounts({ [name]: unit ? less + unit : less })}`,
      changes: { demand: { ...demand, [name]: less + unit } },
    });
    return { asked: +number, offerFor };
  };
  const fewer = (less) => ({ label: `Ask for ${count(less, "node")}`, changes: { nodes: String(less) } });
  return [
    instance && { label: "Take any instance", changes: { instance: "" } },
    same && { label: `Take more than one ${same}`, changes: { same: "" } },
    filled(where).length && { label: "Take any hardware", changes: { where: {} } },
    { asked: +nodes, offerFor: fewer },
    ...filled(demand).map(lessOf),
    on !== ANYWHERE && { label: "Take any resource", changes: { on: ANYWHERE, instance: "" } },
  ];
}
