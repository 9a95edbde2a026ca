blueprint:
  name: crossvein match
  description: >-
    Runs actions once for each fresh match at a real crossvein scanner, and never after a restart.
    The variables `person`, `person_id` and `finger` are available to them. Home Assistant cannot verify
    signatures, so the broker's ACL must let only the scanner publish under its topics.
  domain: automation
  homeassistant:
    min_version: 2024.12.0
  input:
    scanner:
      name: Scanner
      selector:
        device:
          filter:
            integration: mqtt
    people:
      name: People
      description: Exact names or person ids. If empty, everybody whom the scanner admits.
      default: []
      selector:
        text:
          multiple: true
    actions:
      name: Actions
      selector:
        action: {}

# A queued run could open the door after the person has left.
mode: parallel

triggers:
  - trigger: device
    domain: mqtt
    device_id: !input scanner
    type: match
    subtype: finger

variables:
  people: !input people
  person: "{{ trigger.payload_json.person }}"
  person_id: "{{ trigger.payload_json.person_id }}"
  finger: "{{ trigger.payload_json.finger }}"

conditions:
  # From the payload, because Home Assistant converts a variable that looks like a number.
  - "{{ not people or trigger.payload_json.person in people or trigger.payload_json.person_id in people }}"

actions: !input actions
