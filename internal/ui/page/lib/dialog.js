// Asks before an action, and stays until that has succeeded or is given up.

import {draw, h} from './dom.js';

// confirm shows a dialog. Its act is called with the form's data; an error from it is shown in the dialog.
export function confirm({title, text, fields, verb, doing, danger, act}) {
  const dialog = document.body.appendChild(document.createElement('dialog'));
  dialog.onclose = () => dialog.remove();
  const show = ({busy, error}) => draw(dialog, h('form', {onsubmit},
    h('h2', title),
    h('p', text),
    h('div.fields', fields),
    error && h('p.notice.fault', {role: 'alert'}, error.message),
    h('footer',
      h('button', {type: 'button', onclick: () => dialog.close()}, busy ? 'Close' : 'Cancel'),
      h('button', {class: danger ? 'danger' : 'primary', type: 'submit', disabled: busy}, busy ? doing : verb))));

  async function onsubmit(event) {
    event.preventDefault();
    const data = new FormData(event.target);
    show({busy: true});
    try {
      await act(data);
      dialog.close();
    } catch (error) {
      show({error});
    }
  }
  show({});
  dialog.showModal();
}
