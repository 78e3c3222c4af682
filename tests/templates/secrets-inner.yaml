heat_template_version: queens
parameters:
  given: {type: string}
outputs:
  echo: {value: {get_param: given}}
