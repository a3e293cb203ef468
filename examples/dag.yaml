# Reviews a diff. The security review runs only if triage finds the change risky.
#   git diff | senate run examples/dag.yaml --model openai/gpt-5.4-mini
name: review
dag:
  # Where the security review is skipped, triage is an end of the graph too, and would be shown.
  result: summary
  nodes:
    - name: triage
      agent:
        system_prompt: Rate the security risk of this diff from 1 (none) to 5 (severe).
        output_schema:
          type: object
          properties:
            risk: { enum: [1, 2, 3, 4, 5] }
          required: [risk]
          additionalProperties: false
    - name: style
      agent:
        system_prompt: Review this diff for clarity. Be brief.
    - name: security
      agent:
        system_prompt: Review this diff for security faults. Be brief.
    - name: summary
      output: data.comment
      agent:
        system_prompt: Merge these reviews into one comment for the author.
        output_schema:
          type: object
          properties:
            comment: { type: string }
            approved: { type: boolean }
          required: [comment, approved]
          additionalProperties: false
  edges:
    - { source: triage, target: security, condition: data.risk >= 3, transform: task }
    - { source: style, target: summary }
    - { source: security, target: summary }
