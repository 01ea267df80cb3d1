// The panel for what is selected: its state, its history, and what an admin can do to it.
import {invoke, mayInvoke, readEntry} from './api.js';
import {addressOf, badge, html, linkTo, moment, rate, show} from './dom.js';
import {isTroubled} from './fabric.js';
import {eventRow} from './log.js';
import {listOf} from './summary.js';

const HISTORY = 50;
// The status with which the manager refuses a drain that would cut a pod.
const CONFLICT = 409;

/** Rows without a value are left out. @param {object} rows */
function facts(rows) {
  return html('dl', {}, Object.entries(rows).filter(([, value]) => value).flatMap(([name,
    value]) => [html('dt', {}, name), html('dd', {}, value)]));
}

/** @param {number} [ppm] */
function percent(ppm) {
  return ppm === undefined ? '–' : `${Number((ppm / 1e4).toPrecision(2))}%`;
}

function describeEnd({node, port}, state) {
  const lldp = [state['lldp-system'], state['lldp-port']].filter(Boolean).join(' ');
  const notes = [
    lldp && `LLDP: ${lldp}`,
    state['fcs-errors'] && `FCS errors: ${state['fcs-errors']}`,
    state['fec-uncorrectable'] && `FEC uncorrectable: ${state['fec-uncorrectable']}`,
    state['rx-power'] && `receives ${state['rx-power']} dBm`,
  ];
  return [linkTo(node), ` ${port} `, html('small', {}, notes.filter(Boolean).join(', '))];
}

function directionRow(from, to, state = {}) {
  return html('tr', {}, html('td', {}, `${from.node.name} → ${to.node.name}`),
      [rate(from.sends), percent(state['loss-ppm']), percent(state['corrupt-ppm'])].map(
          text => html('td', {}, text)));
}

function describeLink(link, config, state) {
  const [a, b] = link.ends;
  return [
    facts({
      'Why': state.reason,
      'Warning': state.warning,
      'Since': state.since && moment(state.since),
      'Done': state.action,
      'Next': state.advice,
      'From': describeEnd(a, state.a),
      'To': describeEnd(b, state.b),
      'Speed': link['speed-mbps'] && rate(link['speed-mbps'] * 1e6),
      'Round trip': state['delay-us'] && `${state['delay-us']} µs`,
      'Protected': [[a, b, 'a-to-b'], [b, a, 'b-to-a']]
                       .filter(([, , key]) => state[key]?.protected)
                       .map(([from, to]) => `${from.node.name} → ${to.node.name}`)
                       .join(', '),
      'Flaps': state.flaps && String(state.flaps),
      'Kept for':
          [link.spare && 'a spare', state['high-priority'] && 'high priority'].filter(Boolean).join(
              ', '),
      'Note': config.description,
    }),
    html('table', {},
        html('tr', {}, ['Direction', 'Load', 'Lost', 'Damaged'].map(text => html('th', {}, text))),
        directionRow(a, b, state['a-to-b']), directionRow(b, a, state['b-to-a'])),
  ];
}

function describeNode(node, config) {
  return [
    facts({
      'Why': node.reason,
      'Warning': node.warning,
      'Role': node.managed ? node.role : `${node.role}, unmanaged`,
      'Id': String(node.id),
      'Pod': node.pod && linkTo(node.pod),
      'Plane': node.plane && String(node.plane),
      'Version': node.software,
      'Note': config.description,
    }),
    listOf([...node.links].sort((a, b) => isTroubled(b) - isTroubled(a))),
  ];
}

function describePod(pod, config) {
  return [
    facts({'Members': String(pod.nodes.length), 'Owner': pod.owner, 'Note': config.description}),
    listOf(pod.nodes),
  ];
}

const DESCRIBERS = {
  link: describeLink,
  node: describeNode,
  pod: describePod
};

export class Details {
  #place = document.getElementById('details');
  // Each is refreshed apart, so that changing figures do not take a button from under a click.
  #parts = {
    heading: html('div', {'class': 'heading'}),
    facts: html('div'),
    actions: html('div'),
    history: html('div')
  };
  #onChange;
  // What has been read or done for the selected item. A late answer lands in an abandoned one.
  #current;

  /** @param {function(): void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#place.append(...Object.values(this.#parts));
  }

  /** @param {object} [item] */
  update(item) {
    this.#place.hidden = !item;
    if (!item) {
      this.#current = undefined;
      return;
    }
    if (this.#current?.address !== addressOf(item)) {
      this.#current = {address: addressOf(item)};
      Object.values(this.#parts).forEach(part => part.replaceChildren());
      this.#place.scrollIntoView({block: 'nearest'});
    }
    if (this.#current.item !== item) {
      this.#current.item = item;
      this.#show();
      this.#read(this.#current);
    }
  }

  async #read(current) {
    const {item} = current;
    try {
      current.mayAct ??= item.kind !== 'pod' && await mayInvoke(`${item.kind}-drain`);
      current.config = await readEntry('fabric', item);
      current.state = item.kind === 'link' ? await readEntry('state', item) : item;
      current.events = (await invoke('events', {subject: item.name, limit: HISTORY})).event ?? [];
      current.error = undefined;
    } catch (error) {
      current.error = error.message;
    }
    if (current === this.#current)
      this.#show();
  }

  /** @param {string} verb @param {object} [input] */
  async #act(verb, input) {
    const current = this.#current;
    const {kind, name} = current.item;
    current.outcome = {busy: true, text: 'Waiting for the nodes…'};
    this.#show();
    try {
      const {message, complete} = await invoke(`${kind}-${verb}`, {[kind]: name, ...input});
      current.outcome = {text: message, failed: !complete};
    } catch (error) {
      const mayForce = verb === 'drain' && !input && error.status === CONFLICT;
      current.outcome = {text: error.message, failed: true, mayForce};
    }
    this.#onChange();
    if (current === this.#current)
      this.#show();
  }

  #actions({item, outcome = {}}) {
    const drained = item.state === 'disabled';
    const button = (text, enabled, onclick, style) => html('button',
        {'class': style, 'disabled': enabled && !outcome.busy ? undefined : '', onclick}, text);
    return [
      html('div', {'class': 'actions'}, button('Drain', !drained, () => this.#act('drain')),
          button('Restore', drained || isTroubled(item), () => this.#act('restore')),
          outcome.mayForce &&
              button('Drain anyway', true, () => this.#act('drain', {force: true}), 'danger')),
      outcome.text &&
          html('p', {'class': outcome.failed ? 'outcome failed' : 'outcome', 'role': 'status'},
              outcome.text),
    ];
  }

  #show() {
    const {item, config, state, events, error, mayAct} = this.#current;
    show(this.#parts.heading, html('h3', {}, item.name), html('small', {}, item.kind),
        item.state && badge(item.state),
        html('a', {'class': 'close', 'href': '#', 'aria-label': 'Close'}, '×'));
    show(this.#parts.facts, config && state && DESCRIBERS[item.kind](item, config, state),
        error && html('p', {'class': 'outcome failed'}, error));
    show(this.#parts.actions, mayAct && this.#actions(this.#current));
    show(this.#parts.history, events?.length && [
      html('h2', {}, 'History'),
      html('ol', {'class': 'events'}, [...events].reverse().map(event => eventRow(event))),
    ]);
  }
}
