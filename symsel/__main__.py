from symsel.cli import app

app(prog_name="symsel")
