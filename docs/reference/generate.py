"""Write the two pages of the reference from the code: python docs/reference/generate.py"""

import generate_api
import generate_commands

for generator in (generate_api, generate_commands):
    generator.PAGE.write_text(generator.page(), "utf-8")
