// The form and the maps of a report. report_data.py writes what this reads.
// A point has each real variable's value, and the position of each finite variable's value.
"use strict";
(() => {
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("data").textContent);
  const { variables, actions } = data;
  const NO_ACTION = -1;
  const MOST_OUTCOMES = 200000; // of the draws that several next values share
  const MOST_POINTS = 120; // along an axis of a map

  // Functions of a point

  const TYPES = { f8: Float64Array, f4: Float32Array, i4: Int32Array };

  function decoded([type, text]) {
    const bytes = Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
    return new TYPES[type](bytes.buffer);
  }

  // `mean` takes, for each variable, the list of its next positions with their probabilities.
  function diagram(stored) {
    const [tests, starts, children, leaves, offsets, scales] =
      ["tests", "starts", "children", "leaves", "offsets", "scales"].map((key) => decoded(stored[key]));
    const along = (edge, x) => (offsets.length && isFinite(x) ? offsets[edge] + scales[edge] * x : x);
    const fromRoot = (below) => along(children.length, below(tests.length - 1));
    return {
      rows: stored.rows,
      at(point) {
        const below = (node) => {
          if (node < 0) return leaves[~node];
          const edge = starts[node] + point[tests[node]];
          return along(edge, below(children[edge]));
        };
        return fromRoot(below);
      },
      mean(rows) {
        const known = new Map();
        const below = (node) => {
          if (node < 0) return leaves[~node];
          if (!known.has(node)) {
            let sum = 0;
            for (const [position, chance] of rows[tests[node]]) {
              const edge = starts[node] + position;
              sum += chance * along(edge, below(children[edge]));
            }
            known.set(node, sum);
          }
          return known.get(node);
        };
        return fromRoot(below);
      },
    };
  }

  function table(stored, scope = variables.map((_, n) => n)) {
    const entries = decoded(stored.table);
    return {
      at: (point) => entries[scope.reduce((place, n) => place * variables[n].count + point[n], 0)],
      mean(rows) {
        const below = (n, place) => {
          if (n === rows.length) return entries[place];
          let sum = 0;
          for (const row of rows[n]) sum += row[1] * below(n + 1, place * variables[n].count + row[0]);
          return sum;
        };
        return below(0, 0);
      },
    };
  }

  const ATOMS = { exp: Math.exp, log: Math.log, floor: Math.floor, power: Math.pow, nudge: Math.pow };

  // The value of one XADD, and then its annotations.
  function leafAt(part, point) {
    const read = (n) => {
      if (!(n in part.atoms)) return point[part.reals[n]];
      const [name, argument, exponent] = part.atoms[n];
      const result = ATOMS[name](polynomial(argument), exponent);
      return isFinite(result) || name === "exp" ? result : 0;
    };
    const polynomial = (terms) =>
      typeof terms === "string"
        ? Number(terms)
        : terms.reduce((sum, [c, powers]) => sum + powers.reduce((x, [n, k]) => x * read(n) ** k, c), 0);
    let reference = part.nodes.length - 1;
    while (reference >= 0) {
      const [test, ...children] = part.nodes[reference];
      if (test < 0) {
        reference = children[point[part.finites[~test]]];
        continue;
      }
      const [terms, isStrict] = part.inequalities[test];
      const margin = polynomial(terms);
      reference = children[Number(isStrict ? margin > 1e-10 : margin >= -1e-10)];
    }
    return part.leaves[~reference].map(polynomial);
  }

  function piecewise({ parts, slots }) {
    return {
      at: (point) => parts.reduce((sum, part) => sum + leafAt(part, point)[0], 0),
      decide(point) {
        const [parameters, leaves] = [[], parts.map((part) => leafAt(part, point))];
        leaves.forEach((leaf, n) => leaf.slice(2).forEach((x, k) => (parameters[slots[n]?.[k] ?? k] = x)));
        return { action: leaves[0][1], parameters };
      },
    };
  }

  const functionOf = (stored) => (stored.parts ? piecewise : stored.table ? table : diagram)(stored);
  const sumAt = (functions, point) => functions.reduce((sum, f) => sum + f.at(point), 0);

  // What the solution says of a point. `actionValues` gives null for an action that is not legal.

  function fromTerms({ shared, own, terminal, tie }) {
    const factor = (stored) => table(stored, stored.scope);
    const [common, each, ends] = [shared.map(factor), own.map((x) => x.map(factor)), factor(terminal)];
    const values = (point) => each.map((factors) => sumAt(factors, point));
    return {
      answer(point) {
        if (ends.at(point)) return { value: 0, action: NO_ACTION, parameters: [] };
        const all = values(point);
        const best = all.reduce((x, y) => Math.max(x, y));
        const action = all.findIndex((x) => x >= best - tie);
        return { value: sumAt(common, point) + best, action, parameters: [] };
      },
      actionValues(point) {
        const base = sumAt(common, point);
        return values(point).map((x) => (x === -Infinity ? null : base + x));
      },
    };
  }

  function lookahead(steps, future) {
    const known = [];
    const numbered = (n) => (known[n] ??= diagram(steps.diagrams[n]));
    const rowAt = (n, point) => numbered(n).rows[numbered(n).at(point)];
    let outcomes = 0;
    const forEachOutcome = (draws, point, visit, done = 0, chance = 1) => {
      if (done === draws.length) return visit(chance);
      const [variable, cpt] = draws[done];
      for (const [position, p] of rowAt(cpt, point)) {
        point[variable] = position;
        forEachOutcome(draws, point, visit, done + 1, chance * p);
      }
    };
    const nextRow = (cpt, draws, point) => {
      const row = new Map();
      forEachOutcome(draws, point, (chance) => {
        for (const [position, p] of rowAt(cpt, point)) row.set(position, (row.get(position) ?? 0) + chance * p);
      });
      return [...row];
    };
    const valueOf = (action, state) => {
      const point = [...state];
      if (!numbered(action.legal).at(point)) return null;
      let total = sumAt([...steps.rewards, ...action.rewards].map(numbered), point);
      if (!data.discount) return total;
      forEachOutcome(action.draws, point, (chance) => {
        if (++outcomes > MOST_OUTCOMES) throw new RangeError("a step has too many outcomes");
        const rows = state.map((position) => [[position, 1]]);
        for (const [variable, cpt, draws] of action.next) rows[variable] = nextRow(cpt, draws, point);
        total += data.discount * chance * future.mean(rows);
      });
      return total;
    };
    return (state) => {
      outcomes = 0;
      return steps.actions.map((action) => valueOf(action, state));
    };
  }

  function fromDiagrams() {
    const [value, policy] = [data.value, data.policy].map(functionOf);
    const decide = policy.decide ?? ((point) => ({ action: policy.at(point), parameters: [] }));
    const answer = (point) => ({ value: value.at(point), ...decide(point) });
    // Relative values lack the gain, and formulas at an infinite horizon lack a constant.
    const shifted = (valuesAt) => (point) => {
      const all = valuesAt(point);
      const shift = value.at(point) - all[decide(point).action];
      return all.map((x) => (x === null || !isFinite(shift) ? x : x + shift));
    };
    if (data.steps) {
      const valuesAt = lookahead(data.steps, data.future ? functionOf(data.future) : value);
      return { answer, actionValues: data.isAverage ? shifted(valuesAt) : valuesAt };
    }
    if (!data.actionValues) return { answer };
    const each = data.actionValues.map(functionOf);
    const legal = (x) => (x === -Infinity ? null : x);
    return { answer, actionValues: shifted((point) => each.map((q) => legal(q.at(point)))) };
  }

  const solution = data.terms ? fromTerms(data.terms) : fromDiagrams();
  const solved = data.solved && diagram(data.solved);

  function answerAt(point) {
    if (solved && !solved.at(point)) return null;
    const answer = solution.answer(point);
    return Number.isNaN(answer.value) ? null : answer;
  }

  // Words

  const { noun } = data;
  const number = (x) => (isFinite(x) ? String(Number(x.toPrecision(6))) : x > 0 ? "inf" : "-inf");
  const isReal = (variable) => !variable.count;
  const shown = (v, x) => (isReal(v) ? number(x) : v.values ? v.values[x] : String(v.low + x));
  const nameOf = (action) => actions[action]?.name ?? "(none)";
  // Plotly reads tags in its texts.
  const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

  function decisionWords({ action, parameters }) {
    const settings = parameters.map((x, n) => ` ${actions[action].parameters[n]} = ${number(x)}`);
    return nameOf(action) + settings.join(",");
  }

  function added(parent, tag, text = "") {
    const element = parent.appendChild(document.createElement(tag));
    element.textContent = text;
    return element;
  }

  // The form

  const fields = variables.map((variable) => {
    const label = added(byId("state"), "label", `${variable.name} `);
    const field = added(label, variable.values ? "select" : "input");
    variable.values?.forEach((text, position) => field.add(new Option(text, position)));
    if (!variable.values) {
      Object.assign(field, { type: "number", required: true, step: isReal(variable) ? "any" : 1 });
      const high = variable.high ?? variable.low + variable.count - 1;
      if (!isReal(variable) || variable.isBounded) Object.assign(field, { min: variable.low, max: high });
    }
    return field;
  });
  const offsetOf = (n) => (isReal(variables[n]) ? 0 : (variables[n].low ?? 0));
  const setField = (n, x) => (fields[n].value = x + offsetOf(n));
  const currentPoint = () => fields.map((field, n) => Number(field.value) - offsetOf(n));

  function showAlternatives(point, chosen) {
    const rows = byId("alternatives");
    let values;
    try {
      values = solution.actionValues?.(point);
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
    }
    if (!values) return added(rows, "caption", "For the other actions, use planner query --all-actions.");
    const legal = [...values.entries()].filter(([, q]) => q !== null);
    legal.sort(([a, x], [b, y]) => (b === chosen) - (a === chosen) || (x === y ? 0 : y - x));
    const header = added(rows, "tr");
    for (const title of ["action", `${noun}, if the best is done afterwards`, "loses"]) added(header, "th", title);
    const best = legal.reduce((most, [, q]) => Math.max(most, q), -Infinity);
    for (const [action, q] of legal) {
      const loss = q === best || best - q < 1e-9 * Math.abs(best) ? "0" : number(Number((best - q).toPrecision(3)));
      const row = added(rows, "tr");
      for (const text of [nameOf(action), number(data.sign * q), loss]) added(row, "td", text);
    }
  }

  let pending;

  function showState() {
    clearTimeout(pending);
    byId("alternatives").replaceChildren();
    const wrong = fields.findIndex((field) => !field.checkValidity());
    if (wrong >= 0) {
      byId("answer").textContent = `${variables[wrong].name}: ${fields[wrong].validationMessage}`;
      return;
    }
    const [point, answer] = [currentPoint(), answerAt(currentPoint())];
    const lottery = Object.entries(data.lotteries[point.join()] ?? {});
    const drawn = lottery.map(([name, chance]) => `${name} with probability ${number(chance)}`).join(", or ");
    byId("answer").textContent = !answer
      ? "This state was not solved, as the initial state cannot reach it."
      : answer.action === NO_ACTION
        ? `No action is taken here. The ${noun} is ${number(data.sign * answer.value)}.`
        : `Take ${drawn || decisionWords(answer)}. The ${noun} is ${number(data.sign * answer.value)}.`;
    showMaps(point);
    // The maps appear first, as a large model takes a moment for this.
    if (answer && answer.action !== NO_ACTION) pending = setTimeout(showAlternatives, 30, point, answer.action);
  }

  // The maps

  function axisOf(n) {
    const variable = variables[n];
    if (!variable) return { points: [0], places: [0], layout: { visible: false } };
    const count = Math.min(variable.count ?? MOST_POINTS, MOST_POINTS);
    const points = Array.from({ length: count }, (_, k) => {
      const share = k / Math.max(1, count - 1);
      if (!isReal(variable)) return Math.round(share * (variable.count - 1));
      return variable.low + share * (variable.high - variable.low);
    });
    const layout = { title: { text: escaped(variable.name) }, type: "linear", zeroline: false, showgrid: false };
    if (!isReal(variable) && (variable.values || count < 8)) {
      layout.tickvals = points.filter((_, k) => k % Math.ceil(count / 20) === 0);
      layout.ticktext = layout.tickvals.map((x) => escaped(shown(variable, x)));
      layout.tickvals = layout.tickvals.map((x) => x + offsetOf(n));
    }
    return { points, places: points.map((x) => x + offsetOf(n)), layout };
  }

  const axisNumbers = () => [Number(byId("x").value), Number(byId("y").value)];

  function showMaps(point) {
    const [across, chosen] = axisNumbers();
    const up = chosen === across ? -1 : chosen;
    const [x, y] = [axisOf(across), axisOf(up)];
    const answers = y.points.map((b) => x.points.map((a) => answerAt(Object.assign([...point], { [up]: b, [across]: a }))));
    const grid = (of) => answers.map((row) => row.map((answer) => (answer ? of(answer) : null)));
    const text = grid((answer) => `${escaped(decisionWords(answer))}<br>${noun} ${number(data.sign * answer.value)}`);
    const common = { type: "heatmap", x: x.places, y: y.places, text, hoverinfo: "x+y+text", hoverongaps: false };
    const draw = (id, title, traces, yaxis = y.layout) => {
      const layout = { title: { text: escaped(title) }, margin: { t: 50, r: 10 }, plot_bgcolor: "#f2f2f2" };
      const axes = structuredClone({ xaxis: { automargin: true, ...x.layout }, yaxis: { automargin: true, ...yaxis } });
      Plotly.react(id, traces, { ...layout, ...axes }, { displaylogo: false, showSendToCloud: false, responsive: true });
    };
    const line = (values) => [{ x: x.places, y: values[0], text: text[0], mode: "lines+markers", marker: { size: 4 } }];
    const numbers = (id, title, z) =>
      up < 0 ? draw(id, title, line(z), {}) : draw(id, title, [{ ...common, z, colorscale: "Viridis" }]);
    numbers("value-map", noun, grid((answer) => (isFinite(answer.value) ? data.sign * answer.value : null)));
    if (actions.length === 1 && actions[0].parameters.length) {
      return numbers("action-map", actions[0].parameters[0], grid((answer) => answer.parameters[0] ?? null));
    }
    const used = [...new Set(grid((answer) => answer.action).flat())].filter((n) => n !== null).sort((a, b) => a - b);
    const colourOf = (action) => actions[action]?.colour ?? "#dddddd";
    const steps = used.flatMap((action, k) => [k, k + 1].map((end) => [end / used.length, colourOf(action)]));
    const tickvals = [...used.keys()].filter((k) => k % Math.ceil(used.length / 16) === 0);
    const colorbar = { tickvals, ticktext: tickvals.map((k) => escaped(nameOf(used[k]))) };
    const scale = used.length ? { colorscale: steps, zmin: -0.5, zmax: used.length - 0.5, colorbar } : {};
    draw("action-map", "action", [{ ...common, z: grid((answer) => used.indexOf(answer.action)), ...scale }]);
  }

  function pick({ points: [{ x, y }] }) {
    const [across, up] = axisNumbers();
    if (up >= 0 && up !== across) setField(up, y - offsetOf(up));
    setField(across, x - offsetOf(across));
    showState();
  }

  // Numbers make the best axes, and real ones most of all.
  const ranked = [...variables.keys()].sort(
    (a, b) => isReal(variables[b]) - isReal(variables[a]) || variables[b].isNumber - variables[a].isNumber,
  );
  byId("y").add(new Option("(nothing)", -1));
  ["x", "y"].forEach((id, k) => {
    variables.forEach((variable, n) => byId(id).add(new Option(variable.name, n)));
    byId(id).value = ranked[k] ?? -1;
    byId(id).addEventListener("change", showState);
  });
  variables.forEach((variable, n) => setField(n, variable.start));
  byId("state").addEventListener("change", showState);
  byId("state").addEventListener("submit", (event) => event.preventDefault());
  showState();
  for (const id of ["value-map", "action-map"]) byId(id).on?.("plotly_click", pick);
})();
