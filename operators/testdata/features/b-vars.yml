replaced: {kept: true}
