# A planner lists questions, each is answered on its own, and a writer reduces the answers.
name: research
sequential:
  steps:
    - name: planner
      agent:
        system_prompt: List up to five questions that would settle this topic.
        output_schema:
          type: object
          properties:
            questions: { type: array, items: { type: string }, maxItems: 5 }
          required: [questions]
          additionalProperties: false
    - name: answers
      batch:
        items: data.questions
        node:
          name: expert
          agent:
            system_prompt: Answer in two sentences.
    - name: writer
      input: 'task + "\n\nFindings:\n" + input'
      agent:
        system_prompt: Write a short report from the findings.
