// The form's fields, the command line that they make, and sonde's messages in the form's words.

/** @import { Analysis } from "../types.js" */
/** @typedef {{key: string, label: string, example?: string, hint: string, flags?: string[]}} Field */

/** @type {Field[]} The first of a field's flags is the one that is written. */
export const FIELDS = [
  {
    key: "application",
    label: "Application",
    example: "/usr/bin/app --flag 'an argument'",
    hint: "With its arguments. To attach, leave it empty.",
  },
  {
    key: "target",
    label: "Target",
    example: "root@board",
    hint: "An SSH host that needs no password. Empty means this machine.",
    flags: ["-t", "-target-system"],
  },
  {
    key: "target-process",
    label: "Running process",
    hint: "The name of a process to attach to.",
    flags: ["-target-process"],
  },
  {
    key: "search-dir",
    label: "Symbols",
    example: "build",
    hint: "A folder here with the unstripped binaries.",
    flags: ["-search-dir"],
  },
  {
    key: "duration",
    label: "Duration",
    hint: "Seconds. Empty runs until the application ends, or Stop.",
    flags: ["-duration", "-d"],
  },
  {
    key: "result",
    label: "Result name",
    hint: "Empty takes the next number.",
    flags: ["-r", "-result-dir"],
  },
  {
    key: "options",
    label: "More options",
    example: "-upload -sudo",
    hint: "As on the command line. sonde help collect lists them.",
  },
];

// The values last as long as the tab. They are not in the URL, since a command can hold secrets.
/** @param {string} key */
export const typed = (key) => sessionStorage.getItem(`new-${key}`) ?? "";

/**
 * @param {string} key
 * @param {string} text
 */
export const keep = (key, text) => sessionStorage.setItem(`new-${key}`, text);

/** @param {string} key */
const field = (key) => typed(key).trim();

/** @param {string} word */
const quote = (word) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

/** @param {Analysis} analysis */
export function commandLine(analysis) {
  const options = FIELDS.flatMap(({ key, flags }) =>
    flags && field(key) ? [flags[0], field(key)] : [],
  );
  const knobs = analysis.knobs.flatMap(({ name }) =>
    field(name) ? ["-knob", `${name}=${field(name)}`] : [],
  );
  const words = ["sonde", "collect", analysis.name, ...options, ...knobs].map(quote);
  const application = field("application") && `-- ${field("application")}`;
  return [...words, field("options"), application].filter(Boolean).join(" ");
}

/** A pasted command line would do something else with these. */
export function checkTyping() {
  if (/^[^-]/.test(field("options")))
    throw new Error("“More options” must begin with an option, such as -sudo.");
  const bare = `${field("options")} ${field("application")}`.replace(
    /\\.|'[^']*'|"(?:\\.|[^"\\$`])*"/g,
    "_",
  );
  const special = /[|&;<>()$`*?[{]|(?:^|\s)[~#]/.exec(bare);
  if (special)
    throw new Error(
      `no shell reads the command, so put ${special[0].trim()} in single quotes, or use sh -c '…'.`,
    );
}

/**
 * Names fields in place of their options, except those that were typed under More options.
 * @param {string} message
 */
export function inFormWords(message) {
  const ownWords = field("options").split(/[\s=]+/);
  let needsOptions = false;
  const text = message
    .replace(/Add its command line.*PROGRAM$/, "Fill in “Application”, or “Running process”.")
    .replace(/ See: sonde help.*/, "")
    .replace(/(?<!\S)(?:'[^']*'|-knob ([a-z-]+)|-[a-z][a-z-]*)/g, (word, knob) => {
      if (word.startsWith("'")) return word;
      if (knob && !ownWords.includes(knob)) return `the knob “${knob}”`;
      const own = FIELDS.find(({ flags }) => flags?.includes(word));
      if ((own?.flags ?? [word.split(" ")[0]]).some((flag) => ownWords.includes(flag))) return word;
      needsOptions ||= !own && word.length > 2 && !message.includes("“More options”");
      return own ? `“${own.label}”` : word;
    });
  return needsOptions ? `${text} Options go under “More options”.` : text;
}
