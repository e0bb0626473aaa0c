<?xml version="1.0" encoding="UTF-8"?>
<comps>
  <group>
    <id>tools</id>
    <name>Test Tools</name>
    <packagelist><packagereq type="mandatory">t-member</packagereq></packagelist>
  </group>
</comps>
