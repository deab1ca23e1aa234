network: (( grab secrets.network ))
