// The body of each panel's js_on_load. Gradio supplies element, trigger, watch and props; panels.py supplies panel.
let receive = null;
watch("value", () => receive?.(props.value));
import(`${window.gradio_config.root}/gradio_api/peekchat/static/panels.js`).then((mounts) =>
  mounts[panel]({ element, trigger, onValue: (handler) => (receive = (value) => value && handler(value)) }),
);
