name: etl
description: Counts a text's words, and writes the count to a block
nodes:
  - id: split
    handler: split_words
  - id: count
    handler: count_words
    retries: 5
  - id: pause
    handler: sleep
    config: {seconds: 0.2}
  - id: save
    handler: set_block
    config:
      block_id: {$ref: /input/block}
      field_path: words
      value: {$ref: /parents/count}
links:
  - {from: split, to: count}
  - {from: split, to: pause}
  - {from: count, to: save}
  - {from: pause, to: save}
