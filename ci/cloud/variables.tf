# Paths start from the folder where you type the command.

variable "bundle" {
  description = "A bundle to replay. Without one, the machine runs a night of `arguments`."
  type        = string
  default     = null
}

variable "arguments" {
  description = "What follows `crashrate replay BUNDLE`, or else `crashrate run`."
  type        = list(string)
  default     = []

  validation {
    condition     = !can(regex("(TOKEN|SECRET|PASSW|CREDENTIAL|KEY)\\w*=|(?i:(token|secret|password|api[-_]?key)[= ])|://[^/ ]*@", join(" ", var.arguments)))
    error_message = "An argument seems to hold a secret, and arguments are kept in the state and the boot data. Put it under [env] in a case file, and name that in `files`."
  }

  validation {
    condition     = !anytrue([for word in var.arguments : can(regex("^--(store|json)(=|$)", word))])
    error_message = "The machine gives --store and --json itself, so that it can save them."
  }
}

variable "files" {
  description = "Files, folders or patterns that the job needs. They keep their paths."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for name in var.files : !can(regex("^[/~]|(^|/)\\.\\.(/|$)", name))])
    error_message = "Each of `files` must be a relative path below the folder where you type the command."
  }
}

variable "packages" {
  description = "Packages of Ubuntu that the job needs."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for name in var.packages : can(regex("^[a-z0-9][a-z0-9+.-]+$", name))])
    error_message = "Each of `packages` must be the name of one package."
  }
}

variable "minutes" {
  description = "How long the job may take, with its installs. The machine ends at most 15 minutes later."
  type        = number
  default     = 120

  validation {
    condition     = var.minutes >= 0.5 && var.minutes <= 7 * 24 * 60
    error_message = "`minutes` must be between half a minute and a week."
  }
}

variable "instance_type" {
  description = "The machine. The default has a T4, which every CUDA from 10 to 13 supports."
  type        = string
  default     = "g4dn.xlarge"
}

variable "spot" {
  description = "Rent a spot instance, which is cheaper and can be taken back."
  type        = bool
  default     = false
}

variable "disk_gib" {
  description = "The size of the disk, which holds the image and the job's environments."
  type        = number
  default     = 200
}

variable "subnet" {
  description = "The id of a subnet that gives public addresses, or has NAT. The default is one of the default VPC."
  type        = string
  default     = null
}

variable "wheel" {
  description = "crashrate's wheel. The default is the one that ci/package left for the machine's processor."
  type        = string
  default     = null
}
