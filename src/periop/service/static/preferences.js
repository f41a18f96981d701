// What this browser remembers: the models, the lead and the laboratory units. Never an answer.

const KEY = "periop.calculator";

// `controls` maps a name to a checkbox or a menu. What was kept under other hospital settings is dropped.
export function preferences(controls) {
  const property = (control) => (control.type === "checkbox" ? "checked" : "value");
  const read = () => Object.fromEntries([...controls].map(([name, control]) => [name, control[property(control)]]));
  const write = (values) => controls.forEach((control, name) => (control[property(control)] = values[name]));
  const hospitals = read();

  // A browser may refuse storage, and the page then works without it.
  function quietly(use) {
    try {
      use();
    } catch {}
  }

  quietly(() => {
    const kept = JSON.parse(localStorage.getItem(KEY));
    if (JSON.stringify(kept.hospitals) === JSON.stringify(hospitals)) write({ ...hospitals, ...kept.own });
  });
  const keep = () => quietly(() => localStorage.setItem(KEY, JSON.stringify({ hospitals, own: read() })));
  controls.forEach((control) => control.addEventListener("change", keep));

  return {
    forget() {
      write(hospitals);
      quietly(() => localStorage.removeItem(KEY));
    },
  };
}
