site_name: bayes_splines
theme:
  font: false
  features: [content.code.copy]
nav:
  - index.md
  - Tutorials:
      - tutorial.md
      - questions.md
      - effects.md
  - Gallery:
      - lidar.md
      - Short analyses: gallery.md
  - Guide:
      - formulas.md
      - families.md
      - choices.md
      - series.md
      - lags.md
      - subjects.md
      - surfaces.md
      - centiles.md
      - survival.md
      - comparison.md
      - reporting.md
      - data.md
      - ecosystem.md
      - command-line.md
      - saved-fits.md
      - from-r.md
      - troubleshooting.md
  - methods.md
  - Evidence:
      - calibration.md
      - performance.md
  - api.md
  - references.md
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight
  - toc:
      permalink: true
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            members_order: source
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
