- id: clusterwarden
  name: clusterwarden
  description: Check the Secrets that register clusters with Argo CD
  entry: clusterwarden check
  language: rust
  files: (?i)\.(ya?ml|json)$
  # One process uses every core, and prints one summary.
  require_serial: true

- id: clusterwarden-system
  name: clusterwarden
  description: The same, with a clusterwarden that is already installed
  entry: clusterwarden check
  language: system
  files: (?i)\.(ya?ml|json)$
  require_serial: true
