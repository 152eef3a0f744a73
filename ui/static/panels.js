// All panels load as one, so that no part of the page is on show before another can answer a click.

export { mount as batch } from "./batch.js";
export { mount as composer } from "./composer.js";
export { mount as dialogs } from "./dialogs.js";
export { mount as header } from "./header.js";
export { mount as history } from "./history.js";
export { mount as live } from "./live.js";
export { mount as settings } from "./settings.js";
export { mount as transcript } from "./transcript.js";
