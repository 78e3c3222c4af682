heat_template_version: 2016-10-14
description: <img src=x onerror=alert(1)>
resources:
  seed: { type: OS::Heat::RandomString }
  copies:
    type: OS::Heat::ResourceGroup
    depends_on: seed
    properties: { count: 3, resource_def: { type: OS::Heat::RandomString } }
outputs:
  markup: { value: <img src=x onerror=alert(1)> }
